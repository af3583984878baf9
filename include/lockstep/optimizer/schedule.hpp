#pragma once

#include <cstdint>

#include "lockstep/core/config.hpp"

namespace lockstep {

enum class ScheduleType { constant, cosine, linear, step, noam };

struct ScheduleOptions {
  ScheduleType type = ScheduleType::constant;
  int64_t warmup_steps = 0;
  double min_lr = 0;
  int64_t step_size = 1;
  double gamma = 1;
};

ScheduleOptions read_schedule_options(const Section& schedule);

struct Schedule {
  ScheduleOptions options;
  double lr = 0;
  int64_t total_steps = 0;

  /// Steps count from 1.
  double rate(int64_t step) const;
};

}  // namespace lockstep
