#include "lockstep/export/export.hpp"

#include "cli/commands.hpp"
#include "cli/job.hpp"

namespace lockstep {
namespace {

struct ExportArguments {
  RunChoice choice;
  std::string folder;
  bool adapter = false;
};

ExitCode run_export(const ExportArguments& arguments) {
  return run_job({}, [&](const Environment& environment) {
    export_run(environment, arguments.choice, {.folder = arguments.folder, .adapter = arguments.adapter});
    return ExitCode::done;
  });
}

}  // namespace

Command export_command() {
  const auto given = std::make_shared<ExportArguments>();
  return {.name = "export",
          .summary = "Write a trained model for PyTorch, transformers or timm",
          .arguments = {run_argument(given->choice.run),
                        {"OUT_DIR", "Where model.safetensors and config.json go", &given->folder},
                        best_argument(given->choice.best),
                        {"--adapter", "For a LoRA run: write PEFT's adapter files, and not the merged model",
                         &given->adapter}},
          .examples = {"lockstep export runs/net models/net", "lockstep export runs/net models/net --best",
                       "lockstep export runs/talks adapters/talks --adapter"},
          .run = [given] { return run_export(*given); }};
}

}  // namespace lockstep
