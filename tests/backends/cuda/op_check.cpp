// The shared op test on the first visible GPU, for lockstep-gpu-check.
//   cuda_op_check gpus        prints a line for each visible GPU
//   cuda_op_check fp32        or tf32, or bf16: names each case as it starts, and stops at the first that has a fault
//   cuda_op_check fp32 1/4    takes every fourth case, so that four processes can share the work

#include <fmt/core.h>

#include <cstdio>
#include <span>
#include <sstream>
#include <string>
#include <string_view>

#include "backends/cuda/backend.hpp"
#include "backends/cuda/gpu.hpp"
#include "backends/cuda/status.hpp"
#include "backends/op_test/op_test.hpp"

namespace lockstep::cuda {
namespace {

void list_gpus() {
  int visible = 0;
  check(cudaGetDeviceCount(&visible), "count the GPUs");
  for (int device = 0; device < visible; ++device) fmt::print("{}\n", describe_gpu(device));
}

struct Share {
  size_t number = 1;
  size_t of = 1;
};

Share read_share(const std::string& text) {
  Share share;
  char slash = 0;
  std::istringstream words(text);
  words >> share.number >> slash >> share.of;
  if (words.fail() || !words.eof() || slash != '/' || share.number < 1 || share.number > share.of) {
    refuse("{} is no share of the cases. Write the second of four as 2/4.", text);
  }
  return share;
}

bool ops_pass(const BackendOptions& options, const Share& share) {
  const std::unique_ptr<Backend> backend = make_backend(0, options);
  const std::vector<test::OpCase> cases = options.bf16 ? test::bf16_op_cases() : test::op_cases();
  size_t passed = 0;
  for (size_t index = share.number - 1; index < cases.size(); index += share.of) {
    // If the process crashes or hangs, this is all that names the case.
    fmt::print("case {} of {}: {}\n", index + 1, cases.size(), cases[index].name);
    std::fflush(stdout);
    const std::vector<std::string> faults = test::faults_of(*backend, cases[index], {.tf32 = options.tf32});
    for (const std::string& fault : faults) fmt::print("{}\n", fault);
    std::fflush(stdout);
    // After an illegal address every later CUDA call fails too, which would bury the cause.
    if (!faults.empty()) return false;
    ++passed;
  }
  fmt::print("{} cases match the reference on {}\n", passed, backend->description());
  return true;
}

bool run(std::span<char* const> arguments) {
  const std::string_view task = arguments.size() == 1 || arguments.size() == 2 ? arguments[0] : "";
  if (task != "gpus" && task != "fp32" && task != "tf32" && task != "bf16")
    refuse("give one of gpus, fp32, tf32 and bf16");
  const Share share = arguments.size() == 2 ? read_share(arguments[1]) : Share();
  if (const auto reason = why_no_usable_gpu()) refuse("{}", *reason);
  if (task != "gpus") return ops_pass({.tf32 = task == "tf32", .bf16 = task == "bf16"}, share);
  list_gpus();
  return true;
}

}  // namespace
}  // namespace lockstep::cuda

int main(int count, char** arguments) try {
  return lockstep::cuda::run(std::span(arguments, count).subspan(1)) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 2;
}
