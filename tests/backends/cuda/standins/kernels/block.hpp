#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <source_location>
#include <span>
#include <vector>

#include "gpu/dice.hpp"
#include "kernels/fiber.hpp"

namespace lockstep::standin {

/// Runs the threads of one block at a time. Each warp in turn goes as far as it can, alone, which is the worst that a
/// GPU may do to a kernel that lacks a barrier.
class BlockRunner {
 public:
  void run(unsigned thread_count, const std::function<void()>& body, Dice& dice);

  // For the thread that is running.
  void wait_for_block(const std::source_location& site);
  uint32_t swap_within_warp(uint32_t value, unsigned lane_mask);

 private:
  enum class State { ready, at_shuffle, at_barrier, exited };

  struct Thread {
    State state = State::ready;
    Fiber* fiber = nullptr;
    std::source_location barrier;
    unsigned lane_mask = 0;
    uint32_t sent = 0;
    uint32_t received = 0;
  };

  void step(Thread& thread);
  /// These two return whether any thread was waiting.
  static bool finish_shuffle(std::span<Thread> warp);
  bool finish_barrier();

  const std::function<void()>* body_ = nullptr;
  std::vector<Thread> threads_;
  Thread* running_ = nullptr;
  std::deque<Fiber> fibers_;
  std::vector<Fiber*> idle_fibers_;
};

}  // namespace lockstep::standin
