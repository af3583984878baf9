#include "lockstep/data/loader.hpp"

#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>

#include "lockstep/core/error.hpp"

namespace lockstep {

/// Step s lives in slot s % ring_size. The worker keeps the steps from `current_` on filled, and never touches a slot
/// that already holds one of them, so the caller's batch is safe without a lock.
class Loader::Ring {
 public:
  Ring(const Dataset& dataset, const Sampler& sampler, const Sharding& sharding) {
    slots_.reserve(ring_size);
    slots_.push_back({.reader = BatchReader(dataset, sampler, sharding)});
    while (std::ssize(slots_) < ring_size) slots_.push_back({.reader = slots_.front().reader});
    worker_ = std::thread([this] { work(); });
  }
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;

  ~Ring() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    work_wanted_.notify_one();
    worker_.join();
  }

  const Batch& fetch(int64_t step) {
    expect(step >= 1, "steps count from 1");
    const Slot& slot = slot_of(step);
    std::unique_lock lock(mutex_);
    current_ = step;
    work_wanted_.notify_one();
    slot_filled_.wait(lock, [&] { return slot.step == step; });
    if (slot.failure) std::rethrow_exception(slot.failure);
    return *slot.batch;
  }

 private:
  struct Slot {
    BatchReader reader;
    std::optional<int64_t> step;  ///< None while the worker owns the other fields.
    const Batch* batch = nullptr;
    std::exception_ptr failure;
  };

  Slot& slot_of(int64_t step) { return slots_[step % ring_size]; }

  std::optional<int64_t> first_missing_step() {
    for (int64_t ahead = 0; current_ && ahead < ring_size; ++ahead) {
      const int64_t step = *current_ + ahead;
      if (slot_of(step).step != step) return step;
    }
    return std::nullopt;
  }

  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      work_wanted_.wait(lock, [&] { return stopping_ || first_missing_step(); });
      if (stopping_) return;
      const int64_t step = *first_missing_step();
      Slot& slot = slot_of(step);
      slot.step.reset();
      lock.unlock();
      fill(slot, step);
      lock.lock();
      slot.step = step;
      slot_filled_.notify_one();
    }
  }

  // A failure waits in its slot: the run may end before it needs that step.
  static void fill(Slot& slot, int64_t step) {
    try {
      slot.batch = &slot.reader.read(step);
      slot.failure = nullptr;
    } catch (...) {
      slot.failure = std::current_exception();
    }
  }

  std::vector<Slot> slots_;
  std::mutex mutex_;
  std::condition_variable work_wanted_;
  std::condition_variable slot_filled_;
  std::optional<int64_t> current_;
  bool stopping_ = false;
  std::thread worker_;
};

Loader::Loader(const Dataset& dataset, const Sampler& sampler, const Sharding& sharding)
    : ring_(std::make_unique<Ring>(dataset, sampler, sharding)) {}
Loader::Loader(Loader&&) noexcept = default;
Loader& Loader::operator=(Loader&&) noexcept = default;
Loader::~Loader() = default;

const Batch& Loader::fetch(int64_t step) { return ring_->fetch(step); }

}  // namespace lockstep
