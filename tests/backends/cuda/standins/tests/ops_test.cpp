#include "backends/cuda/backend.hpp"
#include "backends/op_test/op_test.hpp"
#include "support/catch.hpp"

using namespace lockstep;

namespace {

constexpr std::string_view none;

/// What the shared op test finds in the rows whose names start with `prefix`.
std::string faults_in(std::string_view prefix, const BackendOptions& options = {},
                      const test::CheckOptions& checks = {}) {
  const std::unique_ptr<Backend> backend = cuda::make_backend(0, options);
  std::vector<test::OpCase> rows = options.bf16 ? test::bf16_op_cases() : test::op_cases();
  std::erase_if(rows, [&](const test::OpCase& row) { return !row.name.starts_with(prefix); });
  REQUIRE(!rows.empty());
  std::string faults;
  for (const test::OpCase& row : rows) {
    for (const std::string& fault : test::faults_of(*backend, row, checks)) faults += fault + "\n";
  }
  return faults;
}

}  // namespace

TEST_CASE("every op of the CUDA back end matches the reference") { CHECK(faults_in("") == none); }

TEST_CASE("every op matches the reference in bf16 too") { CHECK(faults_in("", {.bf16 = true}) == none); }

TEST_CASE("with TF32, matmuls and convolutions lose bits, but no more than TF32 does") {
  CHECK(faults_in("linear", {.tf32 = true}, {.tf32 = true}) == none);
  CHECK(faults_in("conv2d", {.tf32 = true}, {.tf32 = true}) == none);
  CHECK(faults_in("normalize", {.tf32 = true}, {.tf32 = true}) == none);
  CHECK(faults_in("linear, primes", {.tf32 = true}) != none);
  CHECK(faults_in("conv2d, channel tails", {.tf32 = true}) != none);
}

// Hidden: CTest runs it on libraries that have no bias epilogue, no bf16, no norms and no attention.
TEST_CASE("what falls back on our own kernels matches the reference", "[.][fallbacks]") {
  for (const std::string_view op : {"linear", "batch_norm", "layer_norm"}) CHECK(faults_in(op) == none);
  for (const std::string_view op : {"linear", "conv2d", "batch_norm", "layer_norm", "attention"}) {
    CHECK(faults_in(op, {.bf16 = true}) == none);
  }
}
