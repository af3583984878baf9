// A program that is linked with NVIDIA's libraries could not start where only their wheels have them. So it is built
// as a module, libNAME.so, and this starts it: the program NAME beside it.

#include <dlfcn.h>

#include <cstdio>

#include "lockstep/backends/cuda/loader.hpp"
#include "lockstep/core/error.hpp"

int main(int count, char** arguments) try {
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe");
  const auto module = lockstep::cuda::load_module(self.parent_path() / ("lib" + self.filename().string() + ".so"));
  void* const entry = ::dlsym(module.handle, "main");
  lockstep::expect(entry != nullptr, "a program's module exports main");
  return reinterpret_cast<int (*)(int, char**)>(entry)(count, arguments);
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "error: %s\n", error.what());
  return static_cast<int>(lockstep::ExitCode::bad_input);
}
