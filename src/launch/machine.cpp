#include "lockstep/launch/machine.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include "launch/bundled_mpi.hpp"
#include "launch/process.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/system/clock.hpp"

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

std::optional<std::string> version_banner(const std::string& program) {
  constexpr double deadline_s = 10;
  Invocation command{.arguments = {program, "--version"}, .environment = current_environment()};
  // Within a job, mpirun would refuse to be called by one of its own ranks.
  std::erase_if(command.environment, [](const auto& variable) {
    return variable.first.starts_with("OMPI_") || variable.first.starts_with("PMIX_");
  });
  // Another Open MPI would take the bundled one's files for its own.
  if (const auto bundled = BundledMpi::find(); bundled && program != bundled->mpirun()) {
    for (const auto& [name, value] : bundled->location()) command.environment.erase(name);
  }
  try {
    ProcessTree child(command);
    for (const Stopwatch waited; !child.exit_code() && waited.seconds() < deadline_s;) sleep_seconds(0.002);
    std::string printed(200, '\0');
    const ssize_t length = ::read(child.output().number(), printed.data(), printed.size());
    if (child.exit_code() != 0 || length <= 0) return std::nullopt;
    return printed.substr(0, std::min(printed.find('\n'), static_cast<size_t>(length)));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace lockstep
