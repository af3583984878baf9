#include "lockstep/system/interrupts.hpp"

#include "support/catch.hpp"

namespace lockstep {
namespace {

using namespace std::chrono_literals;

TEST_CASE("a signal that a wrapper delivers twice is no second Ctrl-C, but a quick double tap is") {
  const Interrupts::Time start(1h);
  Interrupts interrupts;
  CHECK(interrupts.note(start) == Interrupts::Kind::first);
  CHECK(interrupts.note(start + 4ms) == Interrupts::Kind::echo);
  CHECK(interrupts.note(start + 100ms) == Interrupts::Kind::second);
}

}  // namespace
}  // namespace lockstep
