#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>

namespace lockstep::standin {

/// A stack of its own for a function that can pause. A switch makes no system call, and AddressSanitizer follows it.
class Fiber {
 public:
  Fiber();

  /// Runs `body`, which must not throw, until it pauses or returns.
  void start(const std::function<void()>& body);
  void resume();
  /// Called by the body: goes back to the caller of `start` or `resume`.
  void pause();
  bool finished() const { return body_ == nullptr; }

 private:
  /// One side of a switch.
  struct Context {
    std::array<void*, 5> registers{};  ///< As `__builtin_setjmp` wants them.
    const void* stack = nullptr;
    size_t stack_bytes = 0;
  };
  struct Unmap {
    void operator()(std::byte* mapping) const;
  };

  static void enter(unsigned high_bits, unsigned low_bits);

  std::unique_ptr<std::byte, Unmap> mapping_;
  Context inside_;
  Context outside_;
  const std::function<void()>* body_ = nullptr;
};

}  // namespace lockstep::standin
