#include "kernels/block.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "gpu/fault.hpp"
#include "kernels/cuda_on_host.hpp"

namespace lockstep::standin {
namespace {

constexpr size_t warp_threads = 32;

}  // namespace

void BlockRunner::run(unsigned thread_count, const std::function<void()>& body, Dice& dice) {
  body_ = &body;
  threads_.assign(thread_count, {});
  do {
    for (const unsigned index : dice.permutation((thread_count + warp_threads - 1) / warp_threads)) {
      const size_t first = index * warp_threads;
      const std::span warp = std::span(threads_).subspan(first, std::min(warp_threads, thread_count - first));
      const std::vector<unsigned> lanes = dice.permutation(warp.size());
      do {
        for (const unsigned lane : lanes) step(warp[lane]);
      } while (finish_shuffle(warp));
    }
  } while (finish_barrier());
}

void BlockRunner::wait_for_block(const std::source_location& site) {
  running_->state = State::at_barrier;
  running_->barrier = site;
  running_->fiber->pause();
}

uint32_t BlockRunner::swap_within_warp(uint32_t value, unsigned lane_mask) {
  running_->state = State::at_shuffle;
  running_->sent = value;
  running_->lane_mask = lane_mask;
  running_->fiber->pause();
  return running_->received;
}

void BlockRunner::step(Thread& thread) {
  if (thread.state != State::ready) return;
  running_ = &thread;
  threadIdx = {.x = static_cast<unsigned>(&thread - threads_.data())};
  if (thread.fiber != nullptr) {
    thread.fiber->resume();
  } else {
    if (idle_fibers_.empty()) idle_fibers_.push_back(&fibers_.emplace_back());
    thread.fiber = idle_fibers_.back();
    idle_fibers_.pop_back();
    thread.fiber->start(*body_);
  }
  if (thread.fiber->finished()) {
    thread.state = State::exited;
    idle_fibers_.push_back(thread.fiber);
  }
}

bool BlockRunner::finish_shuffle(std::span<Thread> warp) {
  if (std::ranges::count(warp, State::at_shuffle, &Thread::state) == 0) return false;
  if (std::ranges::count(warp, State::at_barrier, &Thread::state) != 0) {
    fault("a shuffle's mask names a lane that waits at __syncthreads instead");
  }
  for (size_t lane = 0; lane < warp.size(); ++lane) {
    if (warp[lane].state != State::at_shuffle) continue;
    const size_t source = lane ^ warp[lane].lane_mask;
    if (source >= warp.size() || warp[source].state == State::exited) {
      fault(fmt::format("a shuffle reads lane {}, which takes no part in it", source));
    }
    warp[lane].received = warp[source].sent;
    warp[lane].state = State::ready;
  }
  return true;
}

bool BlockRunner::finish_barrier() {
  const auto first = std::ranges::find(threads_, State::at_barrier, &Thread::state);
  if (first == threads_.end()) return false;
  const std::source_location site = first->barrier;
  for (Thread& thread : threads_) {
    const bool same_site = thread.barrier.line() == site.line() && thread.barrier.column() == site.column();
    if (thread.state != State::at_barrier || !same_site) {
      fault(fmt::format("{}:{}: thread {} does not reach this __syncthreads, where others wait", site.file_name(),
                        site.line(), &thread - threads_.data()));
    }
    thread.state = State::ready;
  }
  return true;
}

}  // namespace lockstep::standin
