#include "comm/scoreboard.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

namespace lockstep {

static_assert(std::atomic<uint64_t>::is_always_lock_free, "a lock within one process could not guard shared memory");

Scoreboard::Scoreboard(std::byte* memory, int ranks)
    : bell_(reinterpret_cast<Bell*>(memory)), rows_(reinterpret_cast<Row*>(memory + sizeof(Bell)), ranks) {}

uint64_t Scoreboard::least(std::atomic<uint64_t> Row::* counter) const {
  uint64_t least = UINT64_MAX;
  for (const Row& row : rows_) least = std::min(least, (row.*counter).load());
  return least;
}

// A bare futex, because std::atomic::wait does not wake other processes.
void Scoreboard::ring() const {
  ++bell_->rings;
  if (bell_->sleepers > 0) ::syscall(SYS_futex, &bell_->rings, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void Scoreboard::sleep_past(uint32_t rings) const {
  ++bell_->sleepers;
  // Returns at once if the bell has rung meanwhile. Whatever it returns for, the caller looks again.
  ::syscall(SYS_futex, &bell_->rings, FUTEX_WAIT, rings, nullptr, nullptr, 0);
  --bell_->sleepers;
}

void Scoreboard::relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace lockstep
