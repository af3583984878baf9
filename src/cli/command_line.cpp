#include "cli/command_line.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/job.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

template <typename Value>
void add_argument(CLI::App& parser, const Argument& argument, Value* into) {
  if constexpr (std::is_same_v<Value, bool>) {
    parser.add_flag(argument.name, *into, argument.help);
  } else {
    // CLI11 takes an empty value for none.
    if constexpr (std::is_same_v<Value, std::optional<std::string>>) {
      if (argument.may_be_empty) {
        const auto keep = [into](const std::string& value) { *into = value; };
        parser.add_option_function<std::string>(argument.name, keep, argument.help)->type_name(argument.value_name);
        return;
      }
    }
    CLI::Option* option = parser.add_option(argument.name, *into, argument.help)->type_name(argument.value_name);
    constexpr bool is_list = std::is_same_v<Value, std::vector<std::string>>;
    option->required(std::is_same_v<Value, std::string> || (is_list && option->get_positional()));
    // Otherwise --set would swallow a positional argument after it.
    if (is_list && !option->get_positional()) option->allow_extra_args(false);
  }
}

std::string list_examples(std::span<const std::string> examples) {
  std::string text = "Examples:";
  for (const std::string& example : examples) text += "\n  " + example;
  return text;
}

void add_command(CLI::App& app, const Command& command) {
  CLI::App& parser = *app.add_subcommand(command.name, command.summary);
  parser.footer(list_examples(command.examples));
  for (const Argument& argument : command.arguments) {
    std::visit([&](auto* into) { add_argument(parser, argument, into); }, argument.into);
  }
}

std::string describe_misuse(const CLI::App& app, const CLI::ParseError& error, std::span<char*> words) {
  if (words.empty()) return "no command was given\n  See lockstep --help.";
  if (app.get_subcommands().empty()) {
    std::vector<std::string> commands;
    for (const CLI::App* command : app.get_subcommands({})) commands.push_back(command->get_name());
    const std::optional<std::string> meant = closest_word(words.front(), commands);
    return fmt::format("{} is not a command\n  {}The commands are {}.", quote(words.front()),
                       meant ? fmt::format("Did you mean {}? ", *meant) : "", join_words(commands));
  }
  const CLI::App& command = *app.get_subcommands().front();
  const std::vector<std::string> extras = command.remaining();
  if (extras.empty()) return fmt::format("{}\n  See lockstep {} --help.", error.what(), command.get_name());
  if (extras.front().starts_with("--nproc")) {
    return fmt::format(
        "{} is the launcher's, and goes before the command\n  Write lockstep-run --nproc-per-node N {} ...",
        quote(extras.front()), command.get_name());
  }
  const bool takes_set = command.get_option_no_throw("--set") != nullptr;
  return fmt::format("lockstep {0} does not take {1}\n  {2}See lockstep {0} --help.", command.get_name(),
                     quote(extras.front()),
                     takes_set ? "A value of the config is changed as in --set optimizer.lr=0.1. " : "");
}

// Through a job, so that it is printed once however many ranks were started.
ExitCode refuse_misuse(const std::string& message) {
  return run_job({}, [&](const Environment& environment) {
    environment.world.together("reading the config", [&] { refuse("{}", message); });
    return ExitCode::bad_input;
  });
}

}  // namespace

ExitCode run_command_line(std::span<const Command> commands, std::span<char*> words) {
  CLI::App app("Trains a neural network on many processes at once, and never fails silently.", "lockstep");
  app.set_version_flag("--version", "lockstep " LOCKSTEP_VERSION);
  app.require_subcommand(1);
  for (const Command& command : commands) add_command(app, command);
  app.add_subcommand("launch", "Start a command on several ranks; lockstep-run calls this");
  const std::vector<std::string> examples{"lockstep init table.csv --label species --out net.json",
                                          "lockstep train net.json", "lockstep-run --nproc-per-node 4 train net.json",
                                          "lockstep predict runs/net new.csv --out answers.csv",
                                          "lockstep train --help"};
  app.footer(list_examples(examples));

  try {
    app.parse(static_cast<int>(words.size()), words.data());
  } catch (const CLI::Success& request) {
    app.exit(request);
    return ExitCode::done;
  } catch (const CLI::ParseError& error) {
    return refuse_misuse(describe_misuse(app, error, words.subspan(1)));
  }
  const auto chosen = std::ranges::find(commands, app.get_subcommands().front()->get_name(), &Command::name);
  expect(chosen != commands.end(), "the launcher's words are parsed by the launcher");
  return chosen->run();
}

}  // namespace lockstep
