#pragma once

#include <unistd.h>

#include <array>
#include <utility>

#include "launch/rank_output.hpp"
#include "lockstep/system/descriptor.hpp"

namespace lockstep {

/// One of mpirun's two streams.
class Relay {
 public:
  Relay(const Descriptor& pipe, TagSplitter::Receiver receiver)
      : pipe_(pipe.number()), splitter_(std::move(receiver)) {}

  /// -1 once the stream has ended.
  int descriptor() const { return pipe_; }

  /// Returns whether there was any text.
  bool pass_on() {
    std::array<char, 1 << 16> text{};
    const ssize_t count = pipe_ < 0 ? 0 : ::read(pipe_, text.data(), text.size());
    if (count == 0) pipe_ = -1;
    if (count > 0) {
      splitter_.feed({text.data(), static_cast<size_t>(count)});
    } else {
      splitter_.flush();  // The pipe is empty, so mpirun is not in the middle of a tag.
    }
    return count > 0;
  }

 private:
  int pipe_;
  TagSplitter splitter_;
};

}  // namespace lockstep
