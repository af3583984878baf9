#pragma once

// Each scenario has a process of its own, since the stand-ins read their settings once and end the process at a fault.

#include <cuda_runtime.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace lockstep::test {

using Environment = std::map<std::string, std::string>;
using Numbers = std::vector<double>;

struct Outcome {
  int exit_code = 0;
  std::string complaints;
  Numbers numbers;
};

Outcome outcome_of(const std::function<Numbers()>& scenario, const Environment& environment = {});
/// What a scenario returns. Throws if it does not end well.
Numbers numbers_of(const std::function<Numbers()>& scenario, const Environment& environment = {});
/// What the stand-ins print as they end a scenario. Throws if they do not end it.
std::string fault_of(const std::function<void()>& scenario);

inline Environment seeded(int seed) { return {{"STANDIN_SEED", std::to_string(seed)}}; }

template <typename... Values>
Numbers numbers(Values... values) {
  return {static_cast<double>(values)...};
}

// For use within a scenario. Nothing is freed, and a call that fails ends the scenario.

/// All of NVIDIA's libraries call success 0.
void must(int status);
cudaStream_t new_stream();
cudaEvent_t new_event();
float* on_device(size_t count);
float* pinned(const std::vector<float>& values);
float* uploaded(const std::vector<float>& values);
/// Waits for `stream`, and for nothing else.
Numbers downloaded(const float* values, size_t count, cudaStream_t stream);
cudaError_t copy(float* to, const float* from, size_t count, cudaStream_t stream);
/// Later work on `waiter` comes after what is queued on `stream`.
void follow(cudaStream_t waiter, cudaStream_t stream);
cudaGraphExec_t captured(cudaStream_t stream, const std::function<void()>& queue_work);

}  // namespace lockstep::test
