#include "launch/hostfile.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <span>

#include "lockstep/core/files.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/io/text_content.hpp"

namespace lockstep {
namespace {

constexpr int largest_count = 4096;
constexpr std::string_view line_advice = "A line reads: node-a slots=4";

constexpr std::array slots_keys{"slots", "cpu", "count"};
constexpr std::array max_slots_keys{"max_slots", "slots_max", "max_cpu", "cpu_max", "max_count", "count_max"};
constexpr std::array user_keys{"username", "user_name"};
constexpr std::array hardware_keys{"boards", "sockets", "sockets_per_board", "cores", "cores_per_socket", "cpu_set"};

bool is_among(std::span<const char* const> keys, const std::string& key) {
  return std::ranges::find(keys, key) != keys.end();
}

int parse_number(std::string_view text, int least, int most, std::string_view where, std::string_view or_else = {}) {
  int number = 0;
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (status != std::errc() || end != text.data() + text.size() || number < least || number > most) {
    refuse("{} must be a number from {} to {}{}, not {}", where, least, most, or_else, quote(text));
  }
  return number;
}

// These go to ssh, where one that starts with a hyphen would be an option.
bool is_plain_name(std::string_view name, std::string_view marks) {
  const auto fits = [&](unsigned char letter) {
    return std::isalnum(letter) != 0 || marks.find(static_cast<char>(letter)) != std::string_view::npos;
  };
  return !name.empty() && name.front() != '-' && name.front() != '.' && std::ranges::all_of(name, fits);
}

std::string checked_user(const std::string& user, std::string_view where) {
  if (is_plain_name(user, "-_")) return user;
  refuse("{}: Open MPI cannot log in as {}\n  Give that name as the host's User in ~/.ssh/config.", where, quote(user));
}

Host host_named(const std::string& word, std::string_view where) {
  const size_t at = word.find('@');
  Host host{.name = at == std::string::npos ? word : word.substr(at + 1)};
  if (std::ranges::count(host.name, ':') > 1) {
    refuse("{}: {} is an IPv6 address, but a job's hosts talk over IPv4", where, quote(word));
  }
  if (!is_plain_name(host.name, ".-_")) refuse("{}: {} is no host name", where, quote(word));
  if (at != std::string::npos) host.user = checked_user(word.substr(0, at), where);
  return host;
}

// As with mpirun, a host that is named again gets more slots.
void add_host(std::vector<Host>& hosts, const Host& host, std::string_view where) {
  const auto known = std::ranges::find(hosts, host.name, &Host::name);
  if (known == hosts.end()) return hosts.push_back(host);
  known->merge(host, where);
}

struct HostLine {
  std::string where;
  std::vector<std::string> words;  ///< Each "=" is one.
};

// As in Open MPI, each comment ends a line, even one in /* */.
std::vector<HostLine> split_lines(std::string_view text, const std::string& file) {
  std::vector<HostLine> lines(1);
  int number = 1;
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    const std::string_view rest = text.substr(at);
    const auto first_of = [&](const char* marks) { return std::min(text.find_first_of(marks, at + 1), text.size()); };
    const auto end_line = [&] {
      if (!lines.back().words.empty()) lines.emplace_back();
    };
    end = at + 1;
    if (rest.starts_with('#') || rest.starts_with("//")) {
      end = first_of("\r\n");
    } else if (rest.starts_with("/*")) {
      const size_t close = rest.find("*/", 2);
      if (close == std::string_view::npos) refuse("{}, line {}: the comment /* is never closed", file, number);
      number += static_cast<int>(line_at(rest, close)) - 1;
      end = at + close + 2;
      end_line();
    } else if (rest.starts_with('\n') || rest.starts_with('\r')) {
      if (!rest.starts_with("\r\n")) ++number;
      end_line();
    } else if (std::isspace(static_cast<unsigned char>(rest.front())) == 0) {
      if (rest.front() != '=') end = first_of(" \t\v\f\r\n=#/");
      lines.back().where = fmt::format("{}, line {}", file, number);
      lines.back().words.emplace_back(text.substr(at, end - at));
    }
  }
  if (lines.back().words.empty()) lines.pop_back();
  return lines;
}

void refuse_other_forms(const HostLine& line) {
  const auto& [where, words] = line;
  const std::string& first = words.front();
  if (first == "rank" && words.size() > 2 && words[2] == "=") {
    refuse("{}: this is a rankfile, but lockstep numbers the ranks host by host\n  {}", where, line_advice);
  }
  if (first.starts_with('+')) {
    refuse("{}: {} is a relative host, which lockstep does not take\n  Write the host's name.", where, quote(first));
  }
  if (std::ranges::count(first, ':') == 1) {
    refuse("{}: {} is how MPICH gives slots, and not Open MPI\n  {}", where, quote(first), line_advice);
  }
  if (words.size() > 1 && words[1] == "=")
    refuse("{}: {} has no host before it\n  {}", where, quote(first), line_advice);
}

Host parse_line(const HostLine& line) {
  const auto& [where, words] = line;
  Host host = host_named(words.front(), where);
  std::optional<int> slots;
  const auto set_once = [&](std::optional<int>& field, const std::string& key, int value) {
    if (field) refuse("{}: {} is given twice", line.where, key);
    field = value;
  };
  for (size_t at = 1; at < words.size(); at += 3) {
    if (at + 2 >= words.size() || words[at + 1] != "=") {
      refuse("{}: cannot use {} without a value\n  {}", where, quote(words[at]), line_advice);
    }
    const std::string& value = words[at + 2];
    const std::string place = fmt::format("{}: {}", where, words[at]);
    std::string key = words[at];
    std::ranges::replace(key, '-', '_');
    if (is_among(slots_keys, key)) {
      set_once(slots, "slots", parse_number(value, 0, largest_count, place));
    } else if (is_among(max_slots_keys, key)) {
      set_once(host.max_slots, "max_slots", parse_number(value, 0, 1 << 20, place));
    } else if (key == "port") {
      set_once(host.port, key, parse_number(value, 1, 65535, place));
    } else if (is_among(user_keys, key)) {
      host.user = checked_user(value, where);
    } else {
      refuse("{}: cannot use {}\n  {}", where, quote(words[at] + "=" + value),
             is_among(hardware_keys, key) ? "lockstep binds no rank to cores. Give only slots." : line_advice);
    }
  }
  // To Open MPI, max_slots=0 is no limit.
  if (host.max_slots == 0) host.max_slots.reset();
  host.has_slots = slots || host.max_slots;
  host.ranks = slots.value_or(std::min(host.max_slots.value_or(1), largest_count));
  return host;
}

std::vector<HostLine> lines_of(const std::filesystem::path& path) {
  const std::string bytes = read_file(path, 1 << 20, ExitCode::bad_input);
  if (bytes.empty()) return {};
  // Only comments can hold more than ASCII, so any encoding will do in which every byte is a letter.
  const TextContent content(FileContent(path.string(), bytes), {.name = "ISO-8859-1", .setting = "a byte-order mark"});
  return split_lines(content.text(), path.string());
}

std::vector<Host> hosts_in(const std::vector<HostLine>& lines, const std::filesystem::path& path) {
  std::vector<Host> hosts;
  std::vector<std::string> excluded;
  for (HostLine line : lines) {
    const bool excludes = line.words.front().starts_with('^');
    if (excludes) line.words.front().erase(0, 1);
    refuse_other_forms(line);
    const Host host = parse_line(line);
    if (excludes) {
      excluded.push_back(host.name);
    } else {
      add_host(hosts, host, line.where);
    }
  }
  std::erase_if(hosts, [&](const Host& host) {
    const auto names_it = [&](const std::string& name) { return may_be_same(name, host.name); };
    return host.ranks == 0 || std::ranges::any_of(excluded, names_it);
  });
  if (hosts.empty()) refuse("{} names no host to run on\n  {}", path.string(), line_advice);
  return hosts;
}

}  // namespace

int parse_count(std::string_view text, std::string_view where, std::string_view alternatives) {
  return parse_number(text, 1, largest_count, where, alternatives);
}

std::vector<Host> parse_hosts(const std::vector<std::string>& entries) {
  std::vector<Host> hosts;
  for (const std::string& entry : entries) {
    const size_t colon = std::ranges::count(entry, ':') == 1 ? entry.find(':') : std::string::npos;
    Host host = host_named(entry.substr(0, colon), "--host");
    host.ranks = colon == std::string::npos ? 1 : parse_count(entry.substr(colon + 1), "--host: a count of slots");
    add_host(hosts, host, "--host");
  }
  return hosts;
}

std::vector<Host> read_hostfile(const std::filesystem::path& path) { return hosts_in(lines_of(path), path); }

std::vector<Host> read_default_hostfile(const std::filesystem::path& path) {
  const std::vector<HostLine> lines = lines_of(path);
  return lines.empty() ? std::vector<Host>() : hosts_in(lines, path);
}

std::string format_hostfile(const std::vector<Host>& hosts) {
  std::string text;
  for (const Host& host : hosts) {
    text += fmt::format("{}{}{} slots={}{}\n", host.user, host.user.empty() ? "" : "@", host.name, host.ranks,
                        host.port ? fmt::format(" port={}", *host.port) : "");
  }
  return text;
}

std::string without_domain(const std::string& name) {
  const bool is_address = name.find_first_not_of("0123456789.") == std::string::npos;
  return is_address ? name : name.substr(0, name.find('.'));
}

bool may_be_same(const std::string& one, const std::string& other) {
  return one == other || without_domain(one) == other || one == without_domain(other);
}

}  // namespace lockstep
