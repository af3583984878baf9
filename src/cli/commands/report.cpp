#include "lockstep/observe/report.hpp"

#include "cli/commands.hpp"
#include "cli/job.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

struct ReportArguments {
  std::vector<std::string> runs;
  std::optional<std::string> out;
};

ExitCode run_report(const ReportArguments& arguments) {
  return run_job({}, [&](const Environment& environment) {
    World& world = environment.world;
    std::string written;
    world.together("writing the report", [&] {
      if (world.is_leader()) written = write_report(arguments.runs, arguments.out);
    });
    print_result(world, printable(written) + "\n");
    return ExitCode::done;
  });
}

}  // namespace

Command report_command() {
  const auto given = std::make_shared<ReportArguments>();
  return {.name = "report",
          .summary = "Write report.html for a run, or overlay several runs, and print its path",
          .arguments = {{"RUN", "One or more run folders", &given->runs},
                        {"--out", "Where to write it. By default one run's goes in its folder, and several runs' here",
                         &given->out, "FILE"}},
          .examples = {"lockstep report runs/net", "lockstep report runs/slow runs/fast --out rates.html"},
          .run = [given] { return run_report(*given); }};
}

}  // namespace lockstep
