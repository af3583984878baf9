#include "gpu/settings.hpp"

#include <cuda_runtime_api.h>

#include <cstdlib>
#include <sstream>

namespace lockstep::standin {
namespace {

std::string text_of(const char* variable, const std::string& otherwise) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : otherwise;
}

std::vector<int> split_numbers(const std::string& list) {
  std::vector<int> numbers;
  std::istringstream items(list);
  for (int number = 0; items >> number; items.ignore()) numbers.push_back(number);
  return numbers;
}

std::vector<uint8_t> visible_gpus() {
  const std::vector<int> installed = split_numbers(text_of("STANDIN_GPUS", "1,2,3,4"));
  const char* chosen = std::getenv("CUDA_VISIBLE_DEVICES");
  if (chosen == nullptr) return {installed.begin(), installed.end()};

  std::vector<uint8_t> visible;
  for (const int index : split_numbers(chosen)) {
    // CUDA shows only the devices that come before the first invalid index.
    if (index < 0 || index >= std::ssize(installed)) break;
    visible.push_back(installed[index]);
  }
  return visible;
}

}  // namespace

Settings read_settings() {
  return {.seed = std::stoull(text_of("STANDIN_SEED", "0")),
          .driver_version = std::stoi(text_of("STANDIN_DRIVER", std::to_string(CUDART_VERSION))),
          .gpus = visible_gpus(),
          .memory_bytes = std::stoull(text_of("STANDIN_MEMORY", "8000000000")),
          .plain_only = text_of("STANDIN_PLAIN_ONLY", "0") != "0",
          .stuck_all_reduce = std::stoull(text_of("STANDIN_STUCK_ALL_REDUCE", "0")),
          .failed_all_reduce = std::stoull(text_of("STANDIN_FAILED_ALL_REDUCE", "0")),
          .nccl_misses_graphs = text_of("STANDIN_NCCL_MISSES_GRAPHS", "0") != "0",
          .abort_s = std::stod(text_of("STANDIN_ABORT_S", "0")),
          .abort_lag_s = std::stod(text_of("STANDIN_ABORT_LAG_S", "0")),
          .full_queue = text_of("STANDIN_FULL_QUEUE", "0") != "0",
          .report_folder = text_of("STANDIN_REPORT", "")};
}

}  // namespace lockstep::standin
