#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/core/events.hpp"

namespace lockstep {

/// How a metric is shown to people.
struct MetricStyle {
  std::string_view label;
  bool is_fraction = false;  ///< From 0 to 1.

  /// "0.9123", "12.345"
  std::string format(double value) const;
};

/// A metric without a style of its own is labelled with `name`, which must then outlive the result.
MetricStyle style_of(std::string_view name);

std::optional<double> metric_in(const EvalEvent& evaluation, std::string_view name);

/// All the classes in their order, or if there are more than `most`, that many with the lowest recall.
std::vector<ClassScore> classes_to_show(std::vector<ClassScore> classes, size_t most);

/// The step that a `start` or a rollback takes the run back to. It voids all that was logged past that step.
std::optional<int64_t> rewinds_to(const RunEvent& event);

}  // namespace lockstep
