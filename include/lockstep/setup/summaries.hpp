#pragma once

// What a person is told before the first step and after the last.

#include <map>
#include <string>

#include "lockstep/core/events.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

/// "global batch 128 = 2 ranks × 64"
std::string describe_batch(const RunSetup& setup, int ranks);

/// The ranks with their `devices`, and how the work is split among them.
Notice opening_summary(const RunSetup& setup, const World& world, const std::vector<std::string>& devices,
                       bool shards_optimizer);

/// Follows a job's events, and at its end says where things are and what to try next.
class ClosingSummary final : public Listener {
 public:
  explicit ClosingSummary(const RunSetup& setup) : setup_(setup) {}

  void publish(const RunEvent& event) override;
  Notice after(const EndEvent& end, const std::filesystem::path& run_dir, bool has_report) const;

 private:
  /// Whether the last evaluation is clearly worse than an earlier one.
  bool had_better_step() const;
  std::string next_command(const EndEvent& end, const std::filesystem::path& run_dir) const;

  const RunSetup& setup_;
  std::optional<std::filesystem::path> checkpoint_;
  std::map<int64_t, double> evaluated_;  ///< Losses by step, in this job.
  bool is_resumed_ = false;
  bool rate_is_blameless_ = false;  ///< A guard stopped the run for its data or its hardware.
  bool misses_rare_class_ = false;  ///< The last evaluation never predicted a class that is far rarer than another.
};

}  // namespace lockstep
