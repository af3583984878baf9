// Preloaded into a job, this makes each step take two seconds, or LOCKSTEP_TEST_STEP_MS, without using a core: rank 0
// sleeps when it has logged one.

#include <dlfcn.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <string_view>
#include <thread>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
extern "C" ssize_t write(int descriptor, const void* bytes, size_t size) {
  static const auto real = reinterpret_cast<decltype(&write)>(::dlsym(RTLD_NEXT, "write"));
  const ssize_t written = real(descriptor, bytes, size);
  if (std::string_view(static_cast<const char*>(bytes), size).starts_with(R"({"event":"step")")) {
    const char* chosen = std::getenv("LOCKSTEP_TEST_STEP_MS");
    std::this_thread::sleep_for(std::chrono::milliseconds(chosen == nullptr ? 2000 : std::strtol(chosen, nullptr, 10)));
  }
  return written;
}
