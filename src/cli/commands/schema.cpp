#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/job.hpp"
#include "lockstep/core/config_schema.hpp"

namespace lockstep {
namespace {

constexpr std::string_view reference_heading = R"(# Config reference

This page is the output of `lockstep schema --markdown`. [Training](training.md) gives the file's rules.
Where a key takes a list of numbers, texts or paths, a single value will do.
)";

ExitCode run_schema(bool markdown) {
  return run_job({}, [&](const Environment& environment) {
    const Json schema = discover_schema([](const Config& config) { read_run_options(config); });
    print_result(environment.world,
                 markdown ? std::string(reference_heading) + reference_tables(schema) : schema.dump(2) + "\n");
    return ExitCode::done;
  });
}

}  // namespace

Command schema_command() {
  const auto markdown = std::make_shared<bool>();
  return {.name = "schema",
          .summary = "Print the config's JSON Schema, which gives editors completion",
          .arguments = {{"--markdown", "Print it as a reference page", markdown.get()}},
          .examples = {R"(lockstep schema > schema.json    # then put "$schema": "schema.json" in a config)"},
          .run = [markdown] { return run_schema(*markdown); }};
}

}  // namespace lockstep
