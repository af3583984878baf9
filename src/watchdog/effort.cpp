#include "lockstep/watchdog/effort.hpp"

#include <ctime>
#include <fstream>
#include <string>
#include <utility>

namespace lockstep {
namespace {

double seconds_on(clockid_t clock) {
  timespec time{};
  if (::clock_gettime(clock, &time) != 0) return 0;
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

}  // namespace

double thread_cpu_seconds(pthread_t thread) {
  clockid_t clock{};
  return ::pthread_getcpuclockid(thread, &clock) == 0 ? seconds_on(clock) : 0;
}

bool EffortMeter::has_worked(double watching_cpu_s) {
  // Libraries keep threads that wake now and then, so a trickle of either kind does not count.
  constexpr double least_cpu_fraction = 0.02;
  constexpr uint64_t least_bytes = 512;
  const double passed_s = std::exchange(since_last_, {}).seconds();
  const double cpu_before_s = std::exchange(cpu_s_, seconds_on(CLOCK_PROCESS_CPUTIME_ID) - watching_cpu_s);
  const uint64_t bytes_before = std::exchange(bytes_, transferred_bytes());
  return cpu_s_ - cpu_before_s > least_cpu_fraction * passed_s || bytes_ > bytes_before + least_bytes;
}

// Through read and write, and from the disk, which is how a mapped file arrives.
uint64_t EffortMeter::transferred_bytes() {
  std::ifstream file("/proc/self/io");
  const uint64_t earlier_looks = own_bytes_;
  uint64_t total = 0;
  for (std::string line; std::getline(file, line); own_bytes_ += line.size() + 1) {
    if (line.starts_with("rchar:") || line.starts_with("wchar:") || line.starts_with("read_bytes:")) {
      total += std::stoull(line.substr(line.find(' ')));
    }
  }
  return total - earlier_looks;
}

}  // namespace lockstep
