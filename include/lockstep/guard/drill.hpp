#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace lockstep {

enum class DrillKind { nan_grad, bad_grad, spike, bitflip, hang, crash, preempt };

/// A fault that the user asked for, to rehearse what follows.
struct Drill {
  DrillKind kind = DrillKind::nan_grad;
  int64_t step = 1;
  int rank = 0;

  bool operator==(const Drill&) const = default;
};

/// Reads KIND@STEP[:RANK] for a job of `ranks` ranks and `total_steps` steps. Without a rank, it is the last one.
Drill parse_drill(std::string_view text, int ranks, int64_t total_steps);

/// "spike@40:1"
std::string to_string(const Drill& drill);

}  // namespace lockstep
