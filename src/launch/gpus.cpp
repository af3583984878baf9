#include "launch/gpus.hpp"

#include <dlfcn.h>

namespace lockstep {

int count_gpus() {
  // The driver itself is asked, since only it reads CUDA_VISIBLE_DEVICES as the ranks will. Once it has started
  // threads it cannot be unloaded, so it stays.
  void* driver = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (driver == nullptr) return 0;
  const auto initialise = reinterpret_cast<int (*)(unsigned)>(::dlsym(driver, "cuInit"));
  const auto get_count = reinterpret_cast<int (*)(int*)>(::dlsym(driver, "cuDeviceGetCount"));
  int count = 0;
  return initialise != nullptr && get_count != nullptr && initialise(0) == 0 && get_count(&count) == 0 ? count : 0;
}

}  // namespace lockstep
