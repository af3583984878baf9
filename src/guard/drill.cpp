#include "lockstep/guard/drill.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <vector>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

constexpr std::array<std::string_view, 7> kind_names{"nan_grad", "bad_grad", "spike",  "bitflip",
                                                     "hang",     "crash",    "preempt"};

std::optional<int64_t> whole_number(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

DrillKind kind_named(std::string_view name, std::string_view drill) {
  const auto* found = std::ranges::find(kind_names, name);
  if (found == kind_names.end()) {
    const std::vector<std::string> names(kind_names.begin(), kind_names.end());
    refuse("--drill {}: there is no drill {}.\n  Choose {}.", quote(drill), quote(name), join_words(names, "or"));
  }
  return static_cast<DrillKind>(found - kind_names.begin());
}

}  // namespace

Drill parse_drill(std::string_view text, int ranks, int64_t total_steps) {
  const size_t at = text.find('@');
  const std::string_view place = at == std::string_view::npos ? std::string_view() : text.substr(at + 1);
  const size_t colon = place.find(':');
  const std::optional<int64_t> step = whole_number(place.substr(0, colon));
  const std::optional<int64_t> rank =
      colon == std::string_view::npos ? ranks - 1 : whole_number(place.substr(colon + 1));
  if (!step || !rank) refuse("--drill {} is not KIND@STEP[:RANK].\n  Write it like nan_grad@20:0.", quote(text));

  const DrillKind kind = kind_named(text.substr(0, at), text);
  if (*step < 1 || *step > total_steps) {
    refuse("--drill {} would never fire.\n  Choose a step from 1 to {}.", quote(text), total_steps);
  }
  if (*rank < 0 || *rank >= ranks) {
    refuse("--drill {}: the job has {}, numbered from 0.\n  Choose one of them.", quote(text), count_of(ranks, "rank"));
  }
  if ((kind == DrillKind::bitflip || kind == DrillKind::bad_grad) && ranks == 1) {
    refuse("--drill {}: a lone rank has no replica to be compared with.\n  Run it on 2 or more ranks.", quote(text));
  }
  return {.kind = kind, .step = *step, .rank = static_cast<int>(*rank)};
}

std::string to_string(const Drill& drill) {
  return fmt::format("{}@{}:{}", kind_names.at(static_cast<size_t>(drill.kind)), drill.step, drill.rank);
}

}  // namespace lockstep
