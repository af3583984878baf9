#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "lockstep/observe/progress.hpp"

namespace lockstep {
namespace {

constexpr std::string_view progress_word = "lockstep-progress ";
constexpr std::string_view folder_word = "lockstep-folder ";
constexpr std::string_view milestone_word = "lockstep-milestone ";

// A path may hold a line break, but no zero.
std::string replaced(std::string text, char old, char with) {
  std::ranges::replace(text, old, with);
  return text;
}

Progress decode_progress(std::string_view text) {
  std::istringstream fields{std::string(text)};
  const auto next = [&](char end) {
    std::string field;
    std::getline(fields, field, end);
    return field;
  };
  const auto count = [&] { return std::strtoll(next(' ').c_str(), nullptr, 10); };
  const auto number = [&] { return std::strtod(next(' ').c_str(), nullptr); };
  return {.step = count(),
          .total_steps = count(),
          .epoch = count(),
          .loss = number(),
          .lr = number(),
          .samples_per_second = number(),
          .seconds_left = number(),
          .trend = next(' '),
          .waiting = next('\t'),
          .losses = next('\n')};
}

std::optional<RelayMessage> decode_milestone(std::string_view text) {
  int kind = 0;
  int64_t step = 0;
  std::istringstream fields{std::string(text)};
  if (!(fields >> kind >> step) || kind < 0 || kind > Milestone::ended) return std::nullopt;
  return Milestone{.kind = static_cast<Milestone::Kind>(kind), .step = step};
}

}  // namespace

std::string encode_line(const RelayMessage& message) {
  if (const auto* folder = std::get_if<RunFolderNote>(&message)) {
    return fmt::format("{}{}{}\t{}\n", relay_mark, folder_word, folder->holder,
                       replaced(folder->path.string(), '\n', '\0'));
  }
  if (const auto* milestone = std::get_if<Milestone>(&message)) {
    return fmt::format("{}{}{} {}\n", relay_mark, milestone_word, static_cast<int>(milestone->kind), milestone->step);
  }
  const Progress& now = *std::get_if<Progress>(&message);
  return fmt::format("{}{}{} {} {} {} {} {} {} {} {}{}\n", relay_mark, progress_word, now.step, now.total_steps,
                     now.epoch, now.loss, now.lr, now.samples_per_second, now.seconds_left, now.trend, now.waiting,
                     now.losses.empty() ? "" : "\t" + now.losses);
}

std::optional<RelayMessage> decode_line(std::string_view line) {
  if (!line.starts_with(relay_mark) || !line.ends_with('\n')) return std::nullopt;
  line = line.substr(1, line.size() - 2);
  if (line.starts_with(progress_word)) return decode_progress(line.substr(progress_word.size()));
  if (line.starts_with(milestone_word)) return decode_milestone(line.substr(milestone_word.size()));
  const size_t tab = line.find('\t');
  if (!line.starts_with(folder_word) || tab == std::string_view::npos) return std::nullopt;
  return RunFolderNote{.path = replaced(std::string(line.substr(tab + 1)), '\0', '\n'),
                       .holder = std::string(line.substr(folder_word.size(), tab - folder_word.size()))};
}

}  // namespace lockstep
