#include "cli/cuda_plugin.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <filesystem>

#include "lockstep/backends/cuda/loader.hpp"
#include "lockstep/backends/cuda/plugin.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

/// A reason for which `"device": "auto"` takes the CPU. Any other error ends the run.
class NoCuda : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename Function>
Function* function(void* library, const char* name) {
  void* const address = dlsym(library, name);
  if (address == nullptr) throw NoCuda(fmt::format("a CUDA library is incomplete ({})", dlerror()));
  return reinterpret_cast<Function*>(address);
}

std::string no_gpu_found() {
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return "the NVIDIA driver finds no GPU";
  return fmt::format("the NVIDIA driver finds no GPU, with CUDA_VISIBLE_DEVICES set to {}", quote(visible));
}

// The driver's calls are declared here, since the executable builds without CUDA's headers. It is never closed, as it
// leaves threads and exit handlers behind.
void* open_driver_with_gpu() {
  constexpr int cuda_error_stub_library = 34;
  constexpr int cuda_error_no_device = 100;

  void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) throw NoCuda(fmt::format("no NVIDIA driver is installed ({})", dlerror()));
  int gpus = 0;
  int status = function<int(unsigned)>(driver, "cuInit")(0);
  if (status == 0) status = function<int(int*)>(driver, "cuDeviceGetCount")(&gpus);

  if (status == cuda_error_stub_library)
    throw NoCuda("no NVIDIA driver is installed (libcuda.so.1 is the toolkit's stub)");
  if (status != 0 && status != cuda_error_no_device) {
    const char* cause = nullptr;
    if (function<int(int, const char**)>(driver, "cuGetErrorString")(status, &cause) != 0) cause = "unknown";
    throw NoCuda(fmt::format("the NVIDIA driver does not start (error {}: {})", status, cause));
  }
  if (gpus == 0) throw NoCuda(no_gpu_found());
  return driver;
}

// The plugin would say so too, but only after the user had been sent for a gigabyte of libraries that cannot help.
void require_driver_for(void* driver, int cuda) {
  int runs = 0;
  if (function<int(int*)>(driver, "cuDriverGetVersion")(&runs) != 0 || runs / 1000 >= cuda) return;
  throw NoCuda(fmt::format("the NVIDIA driver is too old: it runs CUDA {}.{}, and lockstep is built for CUDA {}",
                           runs / 1000, runs % 1000 / 10, cuda));
}

// The file that holds this code: the executable, or in another program the library.
std::filesystem::path own_file() {
  Dl_info symbol{};
  link_map* module = nullptr;
  const bool is_known =
      ::dladdr1(reinterpret_cast<void*>(&own_file), &symbol, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP) != 0;
  std::error_code unreadable;
  return std::filesystem::canonical(is_known && *module->l_name != '\0' ? module->l_name : "/proc/self/exe",
                                    unreadable);
}

// Beside us in a build folder; once installed, in a folder of its own under lib/.
std::filesystem::path find_plugin() {
  const std::filesystem::path here = own_file().parent_path();
  for (const std::filesystem::path& folder : {here, here / "lockstep", here / LOCKSTEP_PLUGIN_FROM_BIN}) {
    std::error_code unreadable;
    if (std::filesystem::exists(folder / CudaPlugin::file_name, unreadable)) return folder / CudaPlugin::file_name;
  }
  throw NoCuda(fmt::format("the CUDA plugin is missing (no {})", (here / CudaPlugin::file_name).string()));
}

const CudaPlugin& load_plugin() {
  const std::filesystem::path file = find_plugin();
  void* const driver = open_driver_with_gpu();
  if (const std::optional<int> version = cuda::cuda_version_of(file)) require_driver_for(driver, *version);

  void* const library = cuda::load_module(file).handle;
  const std::string_view theirs =
      function<decltype(lockstep_cuda_fingerprint)>(library, CudaPlugin::fingerprint_name)();
  if (theirs != lockstep_cuda_fingerprint()) {
    throw NoCuda(fmt::format("the CUDA plugin is from another version of lockstep (run scripts/build to rebuild {})",
                             file.string()));
  }
  const CudaPlugin& plugin = *function<decltype(lockstep_cuda_plugin)>(library, CudaPlugin::entry_name)();
  if (const auto reason = plugin.why_unusable()) throw NoCuda(*reason);
  return plugin;
}

}  // namespace

std::optional<std::string> why_no_cuda() {
  try {
    load_plugin();
    return std::nullopt;
  } catch (const NoCuda& reason) {
    return reason.what();
  }
}

std::vector<std::string> cuda_libraries() { return cuda::load_module(find_plugin()).libraries; }

Device open_cuda_device(World& world, const BackendOptions& backend, const CommunicatorOptions& communicator) {
  world.together("loading CUDA", [] {
    if (const auto reason = why_no_cuda()) {
      refuse("\"device\" is \"cuda\", but {}\n  See docs/gpu.md for what it needs, or set \"device\" to \"cpu\".",
             *reason);
    }
  });
  return load_plugin().open_device(world, backend, communicator);
}

}  // namespace lockstep
