#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <csignal>

#include "cli/eval.hpp"
#include "cli/job.hpp"
#include "cli/launch.hpp"
#include "cli/replay.hpp"
#include "cli/train.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/observe/terminal.hpp"

namespace lockstep {
namespace {

constexpr auto unbuilt_commands = std::to_array<std::string_view>(
    {"init", "predict", "generate", "export", "plan", "find-lr", "doctor", "report", "schema", "tokenize"});
constexpr auto unbuilt_flags = std::to_array<std::string_view>({"--profile", "--best", "--data"});

void add_overrides(CLI::App& command, std::vector<std::string>& overrides) {
  command.add_option("--set", overrides, "Replace a value of the config: --set optimizer.lr=0.1")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
}

CLI::App* add_train(CLI::App& app, TrainArguments& arguments) {
  CLI::App* command = app.add_subcommand("train", "Train a model, or go on from the run folder's newest checkpoint");
  command->add_option("CONFIG", arguments.config, "A JSON file")->required();
  add_overrides(*command, arguments.overrides);
  command->add_option("--run-dir", arguments.run_dir, "Where metrics and checkpoints go")->type_name("DIR");
  command->add_flag("--fresh", arguments.fresh, "Move the old run aside, and start at step 0");
  command->add_option("--drill", arguments.drills, "Rehearse a fault: nan_grad, spike, bitflip, hang, crash or preempt")
      ->type_name("KIND@STEP[:RANK]")
      ->allow_extra_args(false);
  return command;
}

CLI::App* add_eval(CLI::App& app, EvalArguments& arguments) {
  CLI::App* command = app.add_subcommand("eval", "Print a checkpoint's loss and metrics as JSON");
  command->add_option("RUN", arguments.run, "A run folder, or one checkpoint's folder")->required();
  add_overrides(*command, arguments.overrides);
  return command;
}

CLI::App* add_replay(CLI::App& app, std::string& incident) {
  CLI::App* command = app.add_subcommand("replay", "Run a bad step again in one process, op by op");
  command->add_option("INCIDENT_DIR", incident, "A folder in a run's incidents/")->required();
  return command;
}

std::string describe_misuse(const CLI::App& app, const CLI::ParseError& error, std::span<char*> words) {
  const std::string_view first = words.empty() ? "" : words.front();
  if (std::ranges::count(unbuilt_commands, first) > 0)
    return fmt::format("the command {} is not built yet", quote(first));
  for (const std::string_view word : words) {
    if (std::ranges::count(unbuilt_flags, word) > 0) return fmt::format("{} is not built yet\n  Leave it out.", word);
  }
  if (words.empty()) return "no command was given\n  See lockstep --help.";
  if (app.get_subcommands().empty()) {
    std::vector<std::string> commands;
    for (const CLI::App* command : app.get_subcommands({})) commands.push_back(command->get_name());
    return fmt::format("{} is not a command\n  The commands are {}.", quote(first), join_words(commands));
  }
  const CLI::App& command = *app.get_subcommands().front();
  const std::vector<std::string> extras = command.remaining();
  if (extras.empty()) return fmt::format("{}\n  See lockstep {} --help.", error.what(), first);
  const bool takes_set = command.get_option_no_throw("--set") != nullptr;
  return fmt::format("lockstep {0} does not take {1}\n  {2}See lockstep {0} --help.", first, quote(extras.front()),
                     takes_set ? "A value of the config is changed as in --set optimizer.lr=0.1. " : "");
}

// Through a job, so that it is printed once however many ranks were started.
ExitCode refuse_misuse(const std::string& message) {
  Terminal terminal;
  return run_job({}, terminal, [&](const Environment& environment) {
    environment.world.together("reading the config", [&] { refuse("{}", message); });
    return ExitCode::bad_input;
  });
}

ExitCode run(int argc, char** argv) {
  CLI::App app("Trains a neural network on many processes at once, and never fails silently.", "lockstep");
  app.set_version_flag("--version", "lockstep " LOCKSTEP_VERSION);
  app.require_subcommand(1);
  TrainArguments train_arguments;
  EvalArguments eval_arguments;
  std::string incident;
  const CLI::App* train = add_train(app, train_arguments);
  add_eval(app, eval_arguments);
  const CLI::App* replay = add_replay(app, incident);
  app.add_subcommand("launch", "Start a command on several ranks; scripts/lockstep-run calls this");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return ExitCode::done;
  } catch (const CLI::ParseError& error) {
    return refuse_misuse(describe_misuse(app, error, std::span(argv, argc).subspan(1)));
  }
  if (replay->parsed()) return run_replay(incident);
  return train->parsed() ? run_train(train_arguments) : run_eval(eval_arguments);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) try {
  // A file-size limit must fail the write, which is then reported, and not kill the process.
  (void)std::signal(SIGXFSZ, SIG_IGN);
  // The launcher parses its own flags, and passes the rest on untouched.
  if (argc > 1 && std::string_view(argv[1]) == "launch") return lockstep::run_launch(argc, argv);
  return static_cast<int>(lockstep::run(argc, argv));
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "error: a bug in lockstep: %s. Please report it.\n", error.what());
  return static_cast<int>(lockstep::ExitCode::bug);
}
