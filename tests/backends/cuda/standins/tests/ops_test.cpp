#include "backends/cuda/backend.hpp"
#include "backends/op_test/op_test.hpp"
#include "support/catch.hpp"

using namespace lockstep;

TEST_CASE("every op of the CUDA back end matches the reference") {
  const std::unique_ptr<Backend> backend = cuda::make_backend(0, {});
  for (const test::OpCase& op_case : test::op_cases()) {
    INFO(op_case.name);
    CHECK(test::faults_of(*backend, op_case, {.tf32 = false}) == std::vector<std::string>{});
  }
}

TEST_CASE("with TF32, matmuls and convolutions lose bits, but no more than TF32 does") {
  const std::unique_ptr<Backend> backend = cuda::make_backend(0, {.tf32 = true});
  for (const std::string_view kind : {"linear", "conv2d"}) {
    size_t inexact = 0;
    for (const test::OpCase& op_case : test::op_cases()) {
      if (!op_case.op->kind().starts_with(kind)) continue;
      INFO(op_case.name);
      CHECK(test::faults_of(*backend, op_case, {.tf32 = true}) == std::vector<std::string>{});
      if (inexact == 0) inexact = test::faults_of(*backend, op_case, {.tf32 = false}).size();
    }
    CHECK(inexact > 0);
  }
}
