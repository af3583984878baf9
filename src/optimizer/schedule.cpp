#include "lockstep/optimizer/schedule.hpp"

#include <cmath>
#include <numbers>

namespace lockstep {

ScheduleOptions read_schedule_options(const Section& schedule) {
  using enum ScheduleType;
  ScheduleOptions options;
  options.type =
      static_cast<ScheduleType>(schedule.choice("type", {.help = "how the rate changes after the warm-up",
                                                         .fallback = "constant",
                                                         .choices = {"constant", "cosine", "linear", "step", "noam"},
                                                         .selects_keys = true}));
  options.warmup_steps =
      schedule.integer("warmup_steps", {.help = "the steps over which the rate rises", .fallback = 0, .min = 0});
  if (options.type == noam && options.warmup_steps == 0) {
    schedule.reject("warmup_steps", "must be at least 1 for noam, whose rate would otherwise be 0.");
  }
  if (options.type == cosine || options.type == linear) {
    options.min_lr = schedule.number("min_lr", {.help = "the rate of the last step", .fallback = 0, .min = 0});
  }
  if (options.type == step) {
    options.step_size = schedule.integer("step_size", {.help = "the steps between two cuts of the rate", .min = 1});
    options.gamma = schedule.number("gamma", {.help = "the factor of each cut", .fallback = 0.1, .min = 0});
  }
  return options;
}

double Schedule::rate(int64_t step) const {
  const auto now = static_cast<double>(step);
  const auto warmup = static_cast<double>(options.warmup_steps);
  if (step <= options.warmup_steps) return lr * now / warmup;

  const double progress = (now - warmup) / (static_cast<double>(total_steps) - warmup);
  const int64_t cuts = (step - 1) / options.step_size;
  switch (options.type) {
    case ScheduleType::cosine:
      return options.min_lr + ((lr - options.min_lr) * (1 + std::cos(std::numbers::pi * progress)) / 2);
    case ScheduleType::linear: return lr + ((options.min_lr - lr) * progress);
    case ScheduleType::step: return lr * std::pow(options.gamma, static_cast<double>(cuts));
    case ScheduleType::noam: return lr * std::sqrt(warmup / now);
    case ScheduleType::constant: break;
  }
  return lr;
}

}  // namespace lockstep
