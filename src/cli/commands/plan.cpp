#include "lockstep/planning/plan.hpp"

#include "cli/commands.hpp"
#include "cli/job.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/planning/show_sample.hpp"

namespace lockstep {
namespace {

struct PlanArguments {
  std::string config;
  std::vector<std::string> overrides;
  std::optional<std::string> run_dir;
  std::optional<int64_t> sample;
  bool json = false;
  PlanRequest request;
};

ExitCode run_plan(const PlanArguments& arguments) {
  const std::vector<std::string> overrides = with_run_dir(arguments.overrides, arguments.run_dir);
  return run_job(arguments.config, overrides, [&](const Environment& environment, const RunOptions& options) {
    if (arguments.sample) {
      const ShowSampleRequest request{
          .id = *arguments.sample, .fresh = arguments.request.fresh, .json = arguments.json};
      print_result(environment.world, show_sample(environment, options, request));
      return ExitCode::done;
    }
    const PlanReport plan = plan_run(environment, options, arguments.request);
    print_result(environment.world, arguments.json ? to_json_line(plan) : to_text(plan));
    environment.world.together("checking the plan", [&] {
      if (plan.fits_alone()) return;
      refuse(
          "the plan does not fit in memory: a rank needs {}, and has {}\n  Make train.micro_batch or the model "
          "smaller.",
          format_bytes(plan.forecast.total()), format_bytes(plan.forecast.budget));
    });
    return ExitCode::done;
  });
}

}  // namespace

Command plan_command() {
  const auto given = std::make_shared<PlanArguments>();
  return {
      .name = "plan",
      .summary = "Show the layers, each rank's samples, the schedule, the buckets and the memory, and train nothing",
      .arguments = {config_argument(given->config),
                    overrides_argument(given->overrides),
                    {"--run-dir", "The run folder to check, as for train", &given->run_dir, "DIR"},
                    {"--fresh", "Plan as if the run folder held no run", &given->request.fresh},
                    {"--ranks", "How many ranks to plan for", &given->request.ranks, "N"},
                    {"--steps", "How many steps' samples the JSON lists", &given->request.steps, "N"},
                    {"--link-gbps", "For the estimate of scaling: the speed between hosts (10)",
                     &given->request.link_gbps, "G"},
                    {"--latency-us", "The latency between hosts (50)", &given->request.latency_us, "L"},
                    {"--ranks-per-host", "How many ranks share a host (1)", &given->request.ranks_per_host, "K"},
                    {"--step-ms", "One rank's measured time for a step of the whole batch", &given->request.step_ms,
                     "T"},
                    {"--gflops", "Or else a rank's speed (100, or for a GPU 20000)", &given->request.gflops, "F"},
                    {"--show-sample", "Instead, show this sample's text with the trained tokens marked (from 0)",
                     &given->sample, "N"},
                    {"--json", "Print one JSON object", &given->json}},
      .examples = {"lockstep plan net.json --ranks 4", "lockstep plan net.json --ranks 16 --link-gbps 25 --step-ms 340",
                   "lockstep plan net.json --set train.micro_batch=16 --json",
                   "lockstep plan talks.json --show-sample 0"},
      .run = [given] { return run_plan(*given); }};
}

}  // namespace lockstep
