#include "launch/slurm/remote_shell.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cstdio>

#include "launch/lists.hpp"
#include "launch/process.hpp"
#include "launch/signals.hpp"
#include "launch/slurm/job.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/system/say.hpp"
#include "lockstep/watchdog/bytes.hpp"

namespace lockstep {
namespace {

// Not LOCKSTEP_..., since those are passed on to the ranks.
constexpr const char* servers_variable = "LOCKSTEPRUN_SERVERS";

constexpr int shell_failed = 255;

/// Starts each message of a server.
enum class ShellReply : char { output, errors, exit_code };

std::string server_of(const std::string& host) {
  for (const std::string& line : entries_in(value_of(current_environment(), servers_variable), '\n')) {
    if (line.starts_with(host + " ")) return line.substr(host.size() + 1);
  }
  refuse("{} is no node of this Slurm step", quote(host));
}

void run_session(Channel& client, pid_t server) {
  const auto is_wanted = [&] { return client.is_open() && ::getppid() == server; };
  std::optional<std::string> line;
  while (is_wanted() && !(line = client.receive())) wait_for_input(std::array{client.descriptor()}, 0.1);
  if (!line) return;

  // Unlike sh, bash leaves Slurm's signals blocked for its children.
  Invocation shell{.arguments = {"bash", "-c", *line}, .environment = without_slurms_options(current_environment())};
  shell.environment["SHELL"] = "/bin/bash";
  ProcessTree command(shell);
  const auto pass_on = [&](ShellReply kind, const Descriptor& pipe) {
    const std::string text = read_available(pipe);
    if (!text.empty()) client.send(encode(kind, text));
  };
  for (std::optional<int> code; is_wanted() && !code; client.receive()) {
    wait_for_input(std::array{client.descriptor(), command.output().number(), command.errors().number()}, 0.1);
    code = command.exit_code();
    pass_on(ShellReply::output, command.output());
    pass_on(ShellReply::errors, command.errors());
    if (code) client.send(encode(ShellReply::exit_code, encode(*code)));
  }
}

}  // namespace

Variables remote_shell_settings(const std::map<std::string, std::string>& servers) {
  // Open MPI splits this at spaces and colons, which our own path may have. Each node must have the first word.
  const std::string agent = fmt::format("env /proc/{}/exe launch {}", ::getpid(), remote_shell_flag);
  Variables settings{{"OMPI_MCA_plm", "rsh"}, {"PRTE_MCA_plm", "ssh"}};
  for (const std::string start : {"OMPI_MCA_plm_rsh_", "PRTE_MCA_plm_ssh_"}) {
    settings[start + "agent"] = agent;
    settings[start + "assume_same_shell"] = "0";
    settings[start + "no_tree_spawn"] = "1";
    settings[start + "num_concurrent"] = std::to_string(servers.size() + 1);
  }
  for (const std::string start : {"OMPI_MCA_orte_", "PRTE_MCA_prte_"}) {
    settings[start + "leave_session_attached"] = "1";
    settings[start + "keep_fqdn_hostnames"] = "1";
  }
  for (const auto& [node, address] : servers) settings[servers_variable] += fmt::format("{} {}\n", node, address);
  return settings;
}

int run_remote_shell(std::span<const std::string> arguments) try {
  // Slurm may signal every process of the step. That is for the launcher to act on.
  const SignalQueue ignored;
  if (arguments.size() < 2) refuse("{} needs a host and a command", remote_shell_flag);
  std::string line;
  for (const std::string& word : arguments.subspan(1)) line += word + " ";
  Channel server = connect_to(server_of(arguments.front()), 60);
  keep_alive(server);
  server.send(line);
  while (server.is_open()) {
    wait_for_input(std::array{server.descriptor()}, 60);
    while (const std::optional<std::string> message = server.receive()) {
      std::string_view text = *message;
      const std::optional<ShellReply> kind = decode<ShellReply>(text);
      if (kind == ShellReply::exit_code) return decode<int>(text).value_or(shell_failed);
      (void)std::fwrite(text.data(), 1, text.size(), kind == ShellReply::output ? stdout : stderr);
    }
  }
  refuse("the connection to {} is lost", arguments.front());
} catch (const Error& error) {
  say_error(error.what());
  return shell_failed;
}

void serve_remote_shell(Channel client) {
  const pid_t server = ::getpid();
  if (checked(::fork(), "start a process") != 0) return;
  try {
    keep_alive(client);
    run_session(client, server);
  } catch (const Error& error) {
    client.send(encode(ShellReply::errors, error.what()));
    client.send(encode(ShellReply::exit_code, encode(shell_failed)));
  }
  ::_exit(0);
}

void keep_alive(const Channel& channel) {
  // These fail on a Unix socket, which has no need of them.
  const auto set = [&](int level, int option, int value) {
    (void)::setsockopt(channel.descriptor(), level, option, &value, sizeof value);
  };
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 10);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set(IPPROTO_TCP, TCP_KEEPCNT, 29);
}

}  // namespace lockstep
