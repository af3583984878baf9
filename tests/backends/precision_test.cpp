#include "backends/op_test/run.hpp"
#include "backends/op_test/tensors.hpp"
#include "lockstep/backends/cpu/backend.hpp"
#include "lockstep/ops/linear.hpp"
#include "lockstep/ops/tensor.hpp"
#include "support/catch.hpp"

namespace lockstep::test {

TEST_CASE("in bf16, what is computed as a product's bias or residual is not rounded") {
  constexpr float fine = 1 + 0x1p-12F;
  Program program;
  const auto input = [&](const Shape& shape, float value) {
    const std::vector values(element_count(shape), value);
    return ops::Tensor(program.graph, program.add_input(floats(shape, values)));
  };
  const ops::Tensor bias = input({3}, fine) * 2;
  const ops::Tensor residual = input({2, 3}, fine) * 4;
  program.results = {(call(ops::Linear(), {input({2, 8}, 1), input({3, 8}, 1), bias}) + residual).id()};
  const std::vector<HostTensor> results = run(*cpu::make_backend({.bf16 = true}), program);
  for (const float value : results.front().values<float>()) CHECK(value == 8 + (6 * fine));
}

}  // namespace lockstep::test
