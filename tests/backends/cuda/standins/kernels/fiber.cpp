#include "kernels/fiber.hpp"

#include <sys/mman.h>
#include <ucontext.h>

#include <cstdint>

#include "gpu/fault.hpp"
#include "gpu/sanitizer.hpp"
#include "lockstep/core/random.hpp"

namespace lockstep::standin {
namespace {

constexpr size_t guard_bytes = 64 << 10;
constexpr size_t stack_bytes = 256 << 10;

/// The compiler's own jump saves no signal mask, and neither AddressSanitizer nor _FORTIFY_SOURCE intercepts it. It
/// must not be in the function that sets its target.
[[gnu::noinline, gnu::no_sanitize_address]] void jump(void** registers) { __builtin_longjmp(registers, 1); }

/// Leaves for `to`, and returns when something jumps back to `from`. A fiber is first entered through `first`.
[[gnu::noinline, gnu::no_sanitize_address]] void switch_stacks(void** from, void** to, const ucontext_t* first) {
  if (__builtin_setjmp(from) != 0) return;
  if (first != nullptr) setcontext(first);
  jump(to);
}

template <typename Context>
void arrive(void* fake_stack, Context& left) {
  if (__sanitizer_finish_switch_fiber != nullptr) {
    __sanitizer_finish_switch_fiber(fake_stack, &left.stack, &left.stack_bytes);
  }
}

template <typename Context>
void visit(Context& from, Context& to, const ucontext_t* first = nullptr) {
  void* fake_stack = nullptr;
  if (__sanitizer_start_switch_fiber != nullptr) __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_bytes);
  switch_stacks(from.registers.data(), to.registers.data(), first);
  arrive(fake_stack, to);
}

}  // namespace

Fiber::Fiber() {
  void* mapping = mmap(nullptr, guard_bytes + stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ucontext_t first{};
  if (mapping == MAP_FAILED || mprotect(mapping, guard_bytes, PROT_NONE) != 0 || getcontext(&first) != 0) {
    fault("cannot make a fiber");
  }
  mapping_.reset(static_cast<std::byte*>(mapping));
  // If all stacks began at one offset in their pages, they would fight over a few of the cache's sets.
  const size_t stagger = 64 * (random_bits(0, reinterpret_cast<uintptr_t>(mapping)) % 1024);
  first.uc_stack = {.ss_sp = mapping_.get() + guard_bytes, .ss_size = stack_bytes - stagger};
  inside_ = {.stack = first.uc_stack.ss_sp, .stack_bytes = first.uc_stack.ss_size};

  // makecontext passes only ints.
  const auto self = reinterpret_cast<uintptr_t>(this);
  makecontext(&first, reinterpret_cast<void (*)()>(&enter), 2, static_cast<unsigned>(self >> 32U),
              static_cast<unsigned>(self));
  visit(outside_, inside_, &first);
}

void Fiber::start(const std::function<void()>& body) {
  body_ = &body;
  resume();
}

void Fiber::resume() { visit(outside_, inside_); }

void Fiber::pause() { visit(inside_, outside_); }

void Fiber::enter(unsigned high_bits, unsigned low_bits) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  Fiber& self = *reinterpret_cast<Fiber*>((uintptr_t{high_bits} << 32U) | low_bits);
  arrive(nullptr, self.outside_);
  while (true) {
    self.pause();
    (*self.body_)();
    self.body_ = nullptr;
  }
}

void Fiber::Unmap::operator()(std::byte* mapping) const { munmap(mapping, guard_bytes + stack_bytes); }

}  // namespace lockstep::standin
