#pragma once

#include <unistd.h>

#include <cerrno>
#include <span>
#include <string_view>
#include <system_error>
#include <utility>

#include "lockstep/core/error.hpp"

namespace lockstep {

/// Passes on the result of a system call, or refuses with `errno` as the reason that one cannot `do_what`.
template <typename Result>
Result checked(Result result, std::string_view do_what) {
  if (result < 0) refuse("cannot {}: {}", do_what, std::generic_category().message(errno));
  return result;
}

/// Owns a file descriptor: a socket, a pipe or the like.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (is_open()) ::close(number_);
  }

  int number() const { return number_; }
  bool is_open() const { return number_ >= 0; }

 private:
  int number_;
};

/// Returns when one of `descriptors` can be read, or after `seconds` at the latest.
void wait_for_input(std::span<const int> descriptors, double seconds);

}  // namespace lockstep
