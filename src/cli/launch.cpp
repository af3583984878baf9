#include "cli/launch.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <span>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/launch/launch.hpp"
#include "lockstep/launch/slurm.hpp"
#include "lockstep/system/say.hpp"

namespace lockstep {
namespace {

struct TorchrunFlag {
  std::string_view prefix;
  std::string_view advice;
};

constexpr std::string_view start_once =
    "Start lockstep-run once, on the first host, and name the hosts with --host or --hostfile. For one host, drop it.";
constexpr std::string_view no_python = "lockstep-run starts lockstep itself, as in: lockstep-run train CONFIG";
constexpr std::string_view use_logs = "Use --log-dir DIR for a log of each rank, and --tee to see the output as well.";

constexpr std::array<TorchrunFlag, 15> torchrun_flags{{
    {"--rdzv-", start_once},
    {"--master-", start_once},
    {"--node-rank", start_once},
    {"--local-addr", "Choose the network with --interface."},
    {"--monitor-interval", "Set distributed.timeout_s in the config instead."},
    {"--start-method", no_python},
    {"--module", no_python},
    {"-m", no_python},
    {"--no-python", no_python},
    {"--run-path", no_python},
    {"--role", "All ranks have the same role, so drop it."},
    {"--redirects", use_logs},
    {"-r", use_logs},
    {"--local-ranks-filter", use_logs},
    {"--logs-specs", use_logs},
}};

[[noreturn]] void refuse_flag(const CLI::App& app, const std::string& argument) {
  const std::string flag = argument.substr(0, argument.find('='));
  std::string hyphenated = flag;
  std::ranges::replace(hyphenated, '_', '-');
  for (const auto& [prefix, advice] : torchrun_flags) {
    if (hyphenated.starts_with(prefix)) refuse("{} is a flag of torchrun that has no meaning here\n  {}", flag, advice);
  }
  std::vector<std::string> known;
  for (const CLI::Option* option : app.get_options()) known.push_back("--" + option->get_lnames().front());
  const std::optional<std::string> guess = closest_word(hyphenated, known);
  refuse("lockstep-run has no flag {}.{}\n  Its own flags come before the command; --help lists them.", quote(flag),
         guess ? fmt::format(" Did you mean {}?", *guess) : "");
}

void declare_flags(CLI::App& app, LaunchOptions& options, int& tee) {
  const auto text_flag = [&](const std::string& names, auto& value, const std::string& help) {
    return app.add_option_function<std::string>(names, [&value](const std::string& text) { value = text; }, help);
  };
  text_flag("--nproc-per-node,--nproc_per_node", options.ranks_per_host,
            "Ranks on each host: a number, cpu, gpu, or auto")
      ->type_name("N");
  app.add_flag("--standalone", options.standalone, "Run on one host, which is the default outside a Slurm job");
  text_flag("--nnodes", options.host_count,
            "How many of the hosts to take. With MIN:MAX, the job goes on without lost ones")
      ->type_name("N");
  app.add_option("--host", options.hosts, "The hosts, as a,b or with their slots as a:4,b:2")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("LIST");
  text_flag("--hostfile", options.hostfile, "A file with a line for each host: node-a slots=4")->type_name("FILE");
  app.add_option("--interface", options.interface, "The network interface between the hosts")->type_name("NAME");
  app.add_option("--max-restarts,--max_restarts", options.max_restarts, "How often to restart after a lost rank")
      ->check(CLI::Range(0, 1'000'000).description(""))
      ->type_name("N");
  app.add_option("--start-timeout,--start_timeout", options.start_timeout_s,
                 "How long the first rank may take to arrive (300)")
      ->check(CLI::Range(1, 1'000'000).description(""))
      ->type_name("SECONDS");
  app.add_option("--join-timeout,--join_timeout", options.join_timeout_s,
                 "How long to wait for MIN hosts to answer (60)")
      ->check(CLI::Range(1, 1'000'000).description(""))
      ->type_name("SECONDS");
  text_flag("--log-dir,--log_dir", options.log_dir, "Write each rank's output to DIR/rank-N.log, and show only errors")
      ->type_name("DIR");
  app.add_flag("-t,--tee", tee, "Show the output as well, with each line's rank");
}

// Under Slurm, the copies of the launcher find each other by themselves. A torchrun line can keep these all the same.
void accept_rendezvous_flags(CLI::App& app) {
  for (std::string flag :
       {"rdzv-backend", "rdzv-endpoint", "rdzv-id", "rdzv-conf", "master-addr", "master-port", "node-rank"}) {
    const std::string hyphenated = flag;
    std::ranges::replace(flag, '-', '_');
    app.add_option(fmt::format("--{},--{}", hyphenated, flag))->group("");
  }
}

// torchrun's --tee takes a number, where this one needs none. CLI11 wants the arguments from last to first.
std::vector<std::string> arguments_for_parser(std::span<char*> given) {
  std::vector<std::string> arguments;
  for (const std::string argument : given) {
    const bool follows_tee = !arguments.empty() && (arguments.back() == "--tee" || arguments.back() == "-t");
    if (follows_tee && argument.size() == 1 && argument >= "0" && argument <= "3") {
      arguments.back() = "--tee=" + argument;
    } else {
      arguments.push_back(argument);
    }
  }
  std::ranges::reverse(arguments);
  return arguments;
}

int parse_and_launch(std::span<char*> arguments) {
  LaunchOptions options{.arguments = {arguments.begin(), arguments.end()}};
  if (const std::optional<int> exit_code = answer_host_check(options.arguments)) return *exit_code;
  if (const std::optional<int> exit_code = run_slurm_helper(options.arguments)) return *exit_code;
  CLI::App app("Runs a lockstep command on several ranks, as in: lockstep-run --nproc-per-node 2 train CONFIG",
               "lockstep-run");
  app.prefix_command();
  int tee = 0;
  declare_flags(app, options, tee);
  if (slurm_job_id()) accept_rendezvous_flags(app);
  try {
    app.parse(arguments_for_parser(arguments));
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    refuse("{}\n  lockstep-run --help lists the flags.", error.what());
  }
  // In torchrun's numbering, 1 stands for standard output. Standard error is always shown.
  options.tee = tee % 2 == 1;

  options.command = app.remaining();
  if (options.command.empty())
    refuse("lockstep-run needs a command, as in: lockstep-run --nproc-per-node 2 train CONFIG");
  if (options.command.front().starts_with('-')) refuse_flag(app, options.command.front());
  options.command.insert(options.command.begin(), std::filesystem::read_symlink("/proc/self/exe"));
  return launch(options);
}

}  // namespace

int run_launch(int argc, char** argv) {
  try {
    return parse_and_launch(std::span(argv, argc).subspan(2));
  } catch (const Error& error) {
    say_error(error.what());
    return static_cast<int>(error.code());
  }
}

}  // namespace lockstep
