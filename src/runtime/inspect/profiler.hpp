#pragma once

#include "lockstep/runtime/profile.hpp"
#include "runtime/step/program.hpp"
#include "runtime/step/step_context.hpp"

namespace lockstep {

/// Runs a step's program command by command, and times each. On a GPU it waits for the device after each.
class Profiler {
 public:
  Profiler(const StepContext& context, Profile& profile);

  /// `staging` is when the step's batch arrived, after a wait of `data_ms`.
  void run(const Program& program, const Batch& shard, Profile::Clock::time_point staging, double data_ms);

 private:
  void end_reductions();

  StepContext context_;
  Profile& profile_;
  std::vector<std::pair<const Collective*, Profile::Clock::time_point>> started_;
};

}  // namespace lockstep
