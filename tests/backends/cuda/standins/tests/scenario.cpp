#include "tests/scenario.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <stdexcept>

#include "gpu/fault.hpp"
#include "support/helpers.hpp"

namespace lockstep::test {
namespace {

// NOLINTNEXTLINE(bugprone-exception-escape): it must end the child, which would otherwise go on with the other tests.
[[noreturn]] void play(const std::function<Numbers()>& scenario, const Environment& environment,
                       const std::filesystem::path& folder) noexcept {
  unsetenv("CUDA_VISIBLE_DEVICES");
  for (const auto& [name, value] : environment) setenv(name.c_str(), value.c_str(), 1);
  if (std::freopen((folder / "complaints").c_str(), "w", stderr) == nullptr) std::abort();
  must(std::setvbuf(stderr, nullptr, _IONBF, 0));
  const Numbers result = scenario();
  std::ofstream(folder / "numbers") << fmt::format("{}", fmt::join(result, " "));
  std::_Exit(0);
}

}  // namespace

Outcome outcome_of(const std::function<Numbers()>& scenario, const Environment& environment) {
  const TemporaryFolder folder;
  must(std::fflush(nullptr));
  const pid_t child = fork();
  if (child == 0) play(scenario, environment, folder.path());
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child) throw std::runtime_error("cannot run a scenario");

  std::ifstream complaints(folder.path() / "complaints");
  Outcome outcome{.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1,
                  .complaints = {std::istreambuf_iterator<char>(complaints), {}}};
  std::ifstream words(folder.path() / "numbers");
  for (std::string word; words >> word;) outcome.numbers.push_back(std::stod(word));
  return outcome;
}

Numbers numbers_of(const std::function<Numbers()>& scenario, const Environment& environment) {
  const Outcome outcome = outcome_of(scenario, environment);
  if (outcome.exit_code != 0) throw std::runtime_error("the scenario failed: " + outcome.complaints);
  return outcome.numbers;
}

std::string fault_of(const std::function<void()>& scenario) {
  const Outcome outcome = outcome_of([&] {
    scenario();
    return Numbers{};
  });
  if (outcome.exit_code != standin::fault_exit_code) throw std::runtime_error("no fault: " + outcome.complaints);
  return outcome.complaints;
}

void must(int status) {
  if (status != 0) throw std::runtime_error(fmt::format("a call failed with status {}", status));
}

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  must(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, 0));
  return stream;
}

cudaEvent_t new_event() {
  cudaEvent_t event = nullptr;
  must(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  return event;
}

float* on_device(size_t count) {
  float* values = nullptr;
  must(cudaMalloc(&values, count * sizeof(float)));
  return values;
}

float* pinned(const std::vector<float>& values) {
  void* memory = nullptr;
  must(cudaMallocHost(&memory, values.size() * sizeof(float)));
  std::ranges::copy(values, static_cast<float*>(memory));
  return static_cast<float*>(memory);
}

float* uploaded(const std::vector<float>& values) {
  float* memory = on_device(values.size());
  cudaStream_t stream = new_stream();
  must(copy(memory, pinned(values), values.size(), stream));
  must(cudaStreamSynchronize(stream));
  return memory;
}

Numbers downloaded(const float* values, size_t count, cudaStream_t stream) {
  float* host = pinned(std::vector<float>(count));
  must(copy(host, values, count, stream));
  must(cudaStreamSynchronize(stream));
  return {host, host + count};
}

cudaError_t copy(float* to, const float* from, size_t count, cudaStream_t stream) {
  return cudaMemcpyAsync(to, from, count * sizeof(float), cudaMemcpyDefault, stream);
}

void follow(cudaStream_t waiter, cudaStream_t stream) {
  cudaEvent_t event = new_event();
  must(cudaEventRecord(event, stream));
  must(cudaStreamWaitEvent(waiter, event));
}

cudaGraphExec_t captured(cudaStream_t stream, const std::function<void()>& queue_work) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  queue_work();
  must(cudaStreamEndCapture(stream, &graph));
  must(cudaGraphInstantiateWithFlags(&executable, graph));
  must(cudaGraphDestroy(graph));
  return executable;
}

}  // namespace lockstep::test
