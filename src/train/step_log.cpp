#include "train/step_log.hpp"

#include <utility>

namespace lockstep {

void StepLog::add(const StepReport& report, Clock::time_point finish) {
  journal_.count_step(report, task_.sampler.epoch_of(report.step));
  ++steps_since_line_;
  const int64_t step = report.step;
  if (step != 1 && step != task_.total_steps() && !is_due(step, task_.options.train.log_every)) return;

  const std::chrono::duration<double, std::milli> elapsed = finish - std::exchange(last_line_, finish);
  StepEvent event{.step = step,
                  .epoch = task_.sampler.epoch_of(step),
                  .loss = report.loss,
                  .lr = report.learning_rate,
                  .grad_norm = report.grad_norm,
                  .samples = report.samples,
                  .targets = report.targets,
                  .step_ms = elapsed.count() / static_cast<double>(std::exchange(steps_since_line_, 0))};
  for (const RankReport& rank : report.ranks) event.rank_loss.push_back(rank.loss);
  journal_.publish(event);
}

}  // namespace lockstep
