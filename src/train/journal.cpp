#include "train/journal.hpp"

#include "train/sharing.hpp"

namespace lockstep {

void Journal::open(const std::filesystem::path& run_dir) { metrics_.emplace(run_dir / "metrics.jsonl"); }

void Journal::publish(const RunEvent& event) {
  if (!world_.is_leader()) return;
  terminal_.publish(event);
  if (!metrics_ || metrics_torn_) return;
  attempt([&] {
    // A line after a half-written one would leave that in the middle of the file, where nothing mends it.
    metrics_torn_ = true;
    metrics_->publish(event);
    metrics_torn_ = false;
  });
}

void Journal::write_last_words(const EndEvent& end) {
  if (!metrics_ || metrics_torn_) return;
  try {
    metrics_->publish(end);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the job is already ending, with a more telling error.
  }
}

void Journal::attempt(const std::function<void()>& write) {
  if (!world_.is_leader()) return;
  try {
    write();
  } catch (const Error& error) {
    if (!failure_) failure_ = error;
  }
}

void Journal::check() {
  on_leader(world_, "checking the run folder", [&] {
    if (failure_) throw Error(*failure_);
  });
}

}  // namespace lockstep
