#include "lockstep/backends/cuda/loader.hpp"

#include <dlfcn.h>
#include <link.h>

#include <charconv>

#include "backends/cuda/loader/elf.hpp"
#include "backends/cuda/loader/search.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep::cuda {
namespace {

namespace fs = std::filesystem;

// With an older one, cudnn-frontend pads attention's gradient from a host copy that is gone when a graph is replayed.
constexpr Version oldest_cudnn{9, 15, 1};
// The first with non-blocking communicators, without which a job cannot be aborted safely.
constexpr Version oldest_nccl{2, 14, 0};

// cuDNN and NCCL both give 9.15.1 as 91501.
Version version_from(size_t number) {
  return {static_cast<int>(number / 10000), static_cast<int>(number / 100 % 100), static_cast<int>(number % 100)};
}

struct Loaded {
  std::string name;
  void* handle = nullptr;
  fs::path folder;
};

class Loader {
 public:
  Loader(LibrarySearch search, int cuda) : search_(std::move(search)), cuda_(cuda) {}

  std::vector<std::string> load_all() {
    // From CUDA 13 on, the toolkit's wheels share a folder.
    const auto toolkit = [&](const char* name, std::string_view stem, const char* folder) {
      return load({.name = name,
                   .file = fmt::format("lib{}.so.{}", stem, cuda_),
                   .wheel_folder = cuda_ >= 13 ? fmt::format("cu{}", cuda_) : folder});
    };
    const Loaded runtime = toolkit("CUDA's runtime", "cudart", "cuda_runtime");
    const Loaded cublas = toolkit("cuBLASLt", "cublasLt", "cublas");
    const Loaded nvrtc = toolkit("NVRTC", "nvrtc", "cuda_nvrtc");
    const Loaded cudnn =
        load({.name = "cuDNN", .file = "libcudnn.so.9", .wheel_folder = "cudnn", .oldest = oldest_cudnn});
    const Loaded nccl = load({.name = "NCCL", .file = "libnccl.so.2", .wheel_folder = "nccl", .oldest = oldest_nccl});
    if (!missing_.empty()) {
      give_up(
          fmt::format("cannot find {} for CUDA {}, in NVIDIA's wheels or on the system", join_words(missing_), cuda_));
    }

    const auto describe = [](const Loaded& library, const std::string& version) {
      return fmt::format("{}{}{} in {}", library.name, version.empty() ? "" : " ", version, library.folder.string());
    };
    return {describe(runtime, ""), describe(cublas, ""), describe(nvrtc, complete_nvrtc(nvrtc)),
            describe(cudnn, complete_cudnn(cudnn)), describe(nccl, check_nccl(nccl))};
  }

 private:
  [[noreturn]] void give_up(const std::string& fault) const {
    std::string wheels;
    for (const std::string& reason : search_.unfit_wheels()) wheels += "\n  " + reason;
    refuse(
        "{}{}\n"
        "  Install lockstep's wheel with its extra, as in pip install \"WHEEL[cuda]\", in a new virtual environment:\n"
        "  beside PyTorch, the extra could replace PyTorch's libraries. Or install NVIDIA's libraries on the system.\n"
        "  To train without the GPU, set \"device\" to \"cpu\".",
        fault, wheels);
  }

  Loaded opened(const std::string& name, void* handle) const {
    link_map* file = nullptr;
    if (handle == nullptr || ::dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&file)) != 0) {
      give_up(fmt::format("{} does not load ({})", name, ::dlerror()));
    }
    return {.name = name, .handle = handle, .folder = fs::path(file->l_name).parent_path()};
  }

  Loaded open(const std::string& name, const fs::path& file) const {
    if (!read_linkage(file)) give_up(fmt::format("{} is damaged: {} is not a whole library", name, file.string()));
    return opened(name, ::dlopen(file.c_str(), RTLD_NOW));
  }

  Loaded load(const NvidiaLibrary& library) {
    if (const std::optional<fs::path> file = search_.find(library)) return open(library.name, *file);
    if (void* const handle = ::dlopen(library.file.c_str(), RTLD_NOW)) return opened(library.name, handle);
    const std::string cause = ::dlerror();
    // A cause that starts with a path, or with another name, is that of a library that is there.
    if (!cause.starts_with(library.file)) give_up(fmt::format("{} does not load ({})", library.name, cause));
    missing_.push_back(fmt::format("{} ({})", library.name, library.file));
    return {};
  }

  // A library loads its parts late, by name alone, and may go on without them. Once loaded, these are what it finds.
  void load_part(const Loaded& library, const std::string& file) const {
    std::error_code unreadable;
    if (!fs::exists(library.folder / file, unreadable)) {
      give_up(fmt::format("{} is incomplete: there is no {} in {}", library.name, file, library.folder.string()));
    }
    open(library.name, library.folder / file);
  }

  template <typename Function>
  Function* function(const Loaded& library, const char* name) const {
    void* const address = ::dlsym(library.handle, name);
    if (address == nullptr) give_up(fmt::format("{} is damaged ({})", library.name, ::dlerror()));
    return reinterpret_cast<Function*>(address);
  }

  std::string require(const Loaded& library, const Version& version, const Version& oldest) const {
    if (version >= oldest) return version_text(version);
    give_up(fmt::format("{} {} in {} is too old: lockstep needs {}", library.name, version_text(version),
                        library.folder.string(), version_text(oldest)));
  }

  // Without its builtins NVRTC compiles nothing, and cuDNN then plans no attention and no norm.
  std::string complete_nvrtc(const Loaded& nvrtc) const {
    int major = 0;
    int minor = 0;
    if (function<int(int*, int*)>(nvrtc, "nvrtcVersion")(&major, &minor) != 0)
      give_up("NVRTC does not tell its version");
    std::string version = fmt::format("{}.{}", major, minor);
    load_part(nvrtc, "libnvrtc-builtins.so." + version);
    return version;
  }

  std::string complete_cudnn(const Loaded& cudnn) const {
    load_part(cudnn, "libcudnn_graph.so.9");
    const Version version = version_from(function<size_t()>(cudnn, "cudnnGetVersion")());
    const auto cuda = static_cast<int>(function<size_t()>(cudnn, "cudnnGetCudartVersion")() / 1000);
    if (cuda != cuda_) {
      give_up(fmt::format("cuDNN {} in {} is for CUDA {}, and lockstep is built for CUDA {}", version_text(version),
                          cudnn.folder.string(), cuda, cuda_));
    }
    std::string text = require(cudnn, version, oldest_cudnn);
    for (const char* part : {"engines_precompiled", "engines_runtime_compiled", "heuristic"}) {
      load_part(cudnn, fmt::format("libcudnn_{}.so.9", part));
    }
    // Later releases have further engines.
    std::error_code unreadable;
    for (const fs::path& file : fs::directory_iterator(cudnn.folder, unreadable)) {
      const std::string name = file.filename();
      if (name.starts_with("libcudnn_engines_") && name.ends_with(".so.9")) load_part(cudnn, name);
    }
    return text;
  }

  std::string check_nccl(const Loaded& nccl) const {
    int number = 0;
    if (function<int(int*)>(nccl, "ncclGetVersion")(&number) != 0) give_up("NCCL does not tell its version");
    // Up to 2.8, it gave 2.8.4 as 2804.
    if (number < 10000) number = (number / 1000 * 10000) + (number % 1000);
    return require(nccl, version_from(number), oldest_nccl);
  }

  LibrarySearch search_;
  int cuda_;
  std::vector<std::string> missing_;
};

Linkage linkage_of(const fs::path& module) {
  std::optional<Linkage> linkage = read_linkage(module);
  if (!linkage) refuse("{} is missing or damaged\n  Install or build lockstep again.", module.string());
  return std::move(*linkage);
}

}  // namespace

std::optional<int> cuda_version_of(const fs::path& module) {
  constexpr std::string_view runtime = "libcudart.so.";
  for (const std::string& name : linkage_of(module).needed) {
    int major = 0;
    if (name.starts_with(runtime)) std::from_chars(name.data() + runtime.size(), name.data() + name.size(), major);
    if (major > 0) return major;
  }
  return std::nullopt;
}

Module load_module(const fs::path& module) {
  Module loaded;
  if (const std::optional<int> cuda = cuda_version_of(module)) {
    loaded.libraries = Loader(LibrarySearch(module, linkage_of(module).run_path, *cuda), *cuda).load_all();
  }
  loaded.handle = ::dlopen(module.c_str(), RTLD_NOW);
  if (loaded.handle == nullptr) {
    refuse("{} does not load ({})\n  Install or build lockstep again, or set \"device\" to \"cpu\".", module.string(),
           ::dlerror());
  }
  return loaded;
}

}  // namespace lockstep::cuda
