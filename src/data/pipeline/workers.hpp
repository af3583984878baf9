#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace lockstep {

/// Threads that share a loop with their caller, and sleep between loops. For bodies that take as long as a file.
class Workers {
 public:
  /// `threads` counts the caller's.
  explicit Workers(int threads);

  /// Calls `body` with each index below `count`. If any calls throw, it throws what the lowest index threw.
  void for_each(int64_t count, const std::function<void(int64_t)>& body);

 private:
  void take_indices(std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable_any work_added_;
  std::condition_variable work_done_;
  const std::function<void(int64_t)>* body_ = nullptr;
  int64_t next_ = 0;
  int64_t end_ = 0;  ///< After a failure, its index.
  int running_ = 0;
  std::exception_ptr failure_;
  std::vector<std::jthread> threads_;  ///< Last, so that they stop first.
};

}  // namespace lockstep
