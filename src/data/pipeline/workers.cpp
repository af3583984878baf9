#include "data/pipeline/workers.hpp"

#include <utility>

namespace lockstep {

Workers::Workers(int threads) {
  for (int i = 1; i < threads; ++i) {
    threads_.emplace_back([this](const std::stop_token& stop) {
      std::unique_lock lock(mutex_);
      while (work_added_.wait(lock, stop, [&] { return next_ < end_; })) take_indices(lock);
    });
  }
}

void Workers::for_each(int64_t count, const std::function<void(int64_t)>& body) {
  std::unique_lock lock(mutex_);
  body_ = &body;
  next_ = 0;
  end_ = count;
  work_added_.notify_all();
  take_indices(lock);
  work_done_.wait(lock, [&] { return running_ == 0; });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Workers::take_indices(std::unique_lock<std::mutex>& lock) {
  ++running_;
  while (next_ < end_) {
    const int64_t index = next_++;
    lock.unlock();
    std::exception_ptr failure;
    try {
      (*body_)(index);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (failure && index < end_) {
      end_ = index;
      failure_ = failure;
    }
  }
  if (--running_ == 0) work_done_.notify_one();
}

}  // namespace lockstep
