#pragma once

// The parts of the page. One that has nothing to show is empty.

#include <span>

#include "observe/report/chart.hpp"
#include "observe/report/history.hpp"

namespace lockstep::report {

/// How the run ended, and its main figures.
Html verdict(const History& run);
/// The same in a row for each run.
Html verdicts(std::span<const History> runs);

Html curves(std::span<const History> runs);

/// `index` is the run's place on the page, and keeps its ids apart from the others'.
Html guard_events(const History& run, size_t index);
std::vector<Mark> guard_marks(const History& run, size_t index);

Html restarts(const History& run);
Html layers(const History& run);
Html rank_times(const History& run);
Html classes(const History& run);

Html config(const History& run);
Html config_differences(std::span<const History> runs);

}  // namespace lockstep::report
