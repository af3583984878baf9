#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace lockstep::standin {

/// The simulated machine. README.md lists the environment variables that set it.
struct Settings {
  uint64_t seed = 0;
  /// The newest CUDA that the driver runs, as 1000 times its major and 10 times its minor version. 0 is no driver.
  int driver_version = 0;
  /// The GPUs that CUDA_VISIBLE_DEVICES leaves, each as the byte that its UUID repeats.
  std::vector<uint8_t> gpus;
  size_t memory_bytes = 0;
  /// cuBLASLt and cuDNN have nothing but bare products of floats.
  bool plain_only = false;
  /// The all-reduce, counted from 1, that never ends, and the one that ends in a network error. 0 is none.
  uint64_t stuck_all_reduce = 0;
  uint64_t failed_all_reduce = 0;
  bool nccl_misses_graphs = false;  ///< A send that is captured leaves nothing in the graph.
  double abort_s = 0;               ///< How long ncclCommAbort takes.
  double abort_lag_s = 0;           ///< How long its kernels take to notice.
  bool full_queue = false;          ///< A kernel's launch blocks until all before it on its stream is done.
  std::string report_folder;
};

Settings read_settings();

}  // namespace lockstep::standin
