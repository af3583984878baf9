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
  std::vector<test::OpCase> rows = test::op_cases();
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

TEST_CASE("with TF32, matmuls and convolutions lose bits, but no more than TF32 does") {
  CHECK(faults_in("linear", {.tf32 = true}, {.tf32 = true}) == none);
  CHECK(faults_in("conv2d", {.tf32 = true}, {.tf32 = true}) == none);
  CHECK(faults_in("linear, primes", {.tf32 = true}) != none);
  CHECK(faults_in("conv2d, channel tails", {.tf32 = true}) != none);
}

// Hidden: CTest runs it on a cuBLASLt that has no bias epilogue.
TEST_CASE("linear layers match the reference", "[.][linear]") { CHECK(faults_in("linear,") == none); }
