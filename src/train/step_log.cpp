#include "train/step_log.hpp"

#include <limits>
#include <utility>

namespace lockstep {

void StepLog::add(const StepReport& report, Clock::time_point finish) {
  logger_.count_step(report, setup_.sampler.epoch_of(report.step));
  ++steps_since_line_;
  const int64_t step = report.step;
  if (step != 1 && step != setup_.total_steps() && !is_due(step, setup_.options.train.log_every)) return;

  const std::chrono::duration<double, std::milli> elapsed = finish - std::exchange(last_line_, finish);
  StepEvent event{.step = step,
                  .epoch = setup_.sampler.epoch_of(step),
                  .loss = report.loss,
                  .lr = report.learning_rate,
                  .grad_norm = report.grad_norm,
                  .samples = report.samples,
                  .targets = report.targets,
                  .step_ms = elapsed.count() / static_cast<double>(std::exchange(steps_since_line_, 0))};
  for (const RankReport& rank : report.ranks) event.rank_loss.push_back(rank.loss);
  for (size_t loss = 0; loss < report.losses.size(); ++loss) {
    // One without targets is left out, so that it is not taken for a NaN.
    if (const auto value = report.losses[loss]) event.losses.push_back({setup_.model.loss_names()[loss], *value});
  }
  if (!report.losses.empty()) event.loss = report.losses.front().value_or(std::numeric_limits<double>::quiet_NaN());
  logger_.publish(event);
}

}  // namespace lockstep
