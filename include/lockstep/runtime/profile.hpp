#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace lockstep {

enum class Phase {
  data,
  forward,
  backward,
  all_reduce,  ///< Any collective: the time that the computing thread spends on it, or waits for it.
  update,      ///< With all else that is done to the flat buffers.
  in_flight,   ///< A reduction from its start to its end, which other phases may overlap.
};

/// What a piece of a step is.
struct Label {
  Phase phase = Phase::update;
  std::string op;
  std::string layer;

  auto operator<=>(const Label&) const = default;
};

/// Where one rank's time went.
struct Profile {
  using Clock = std::chrono::steady_clock;

  struct Total {
    double seconds = 0;
    double flops = 0;
  };
  struct Span {
    const Label* label;  ///< A key of `totals`.
    int64_t step;
    Clock::time_point start;
    Clock::time_point end;
  };

  void add(const Label& label, Clock::time_point start, Clock::time_point end);
  /// What is added from here on belongs to `step`.
  void begin_step(int64_t step);

  Clock::time_point origin = Clock::now();
  int64_t steps = 0;
  std::map<Label, Total> totals;
  std::vector<Span> spans;  ///< Of the first steps alone.
  int64_t traced_step = 0;  ///< 0 once no more spans are kept.
  bool waits_after_each_op = false;
};

}  // namespace lockstep
