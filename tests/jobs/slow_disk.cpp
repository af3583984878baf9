// Preloaded into a job, this makes the first checkpoint take five seconds.

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <filesystem>
#include <string>
#include <thread>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's names are reserved.
extern "C" int fsync(int descriptor) {
  static std::atomic<bool> has_waited = false;
  std::error_code ignored;
  const auto file = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), ignored);
  if (file.extension() == ".safetensors" && !has_waited.exchange(true)) {
    std::this_thread::sleep_for(std::chrono::seconds(5));
  }
  return reinterpret_cast<int (*)(int)>(::dlsym(RTLD_NEXT, "fsync"))(descriptor);
}
