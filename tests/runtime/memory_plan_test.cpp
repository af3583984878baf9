#include "runtime/plan/memory_plan.hpp"

#include <limits>

#include "lockstep/backends/reference/backend.hpp"
#include "support/catch.hpp"

namespace lockstep {
namespace {

TEST_CASE("scratch memory is as large as its largest user needs") {
  MemoryPlan memory;
  const Address scratch = memory.declare(MemoryUse::activations, 0);
  scratch.reserve(700);
  scratch.reserve(300);
  CHECK(memory.bytes(MemoryUse::activations) == 700);
  scratch.after(100).reserve(500);
  CHECK(memory.bytes(MemoryUse::activations) == 900);
}

TEST_CASE("an address that was taken before the allocation holds after it") {
  MemoryPlan memory;
  const Address weights = memory.declare_floats(MemoryUse::weights, 10);
  const Address last = weights.after(9);
  for (int more = 0; more < 100; ++more) memory.declare_floats(MemoryUse::gradients, 1);
  Device device{.backend = reference::make_backend()};
  memory.allocate(device, Allocator::backend);
  CHECK(last.get<float>() == weights.get<float>() + 9);
  CHECK(*last.get<float>() == 0);
}

TEST_CASE("absurd sizes add up without wrapping round to small ones") {
  MemoryPlan memory;
  for (int buffer = 0; buffer < 16; ++buffer)
    memory.declare_floats(MemoryUse::weights, std::numeric_limits<int64_t>::max());
  CHECK(memory.bytes(MemoryUse::weights) >= size_t{1} << 60U);
}

}  // namespace
}  // namespace lockstep
