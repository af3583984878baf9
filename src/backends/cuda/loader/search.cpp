#include "backends/cuda/loader/search.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "lockstep/backends/cuda/loader.hpp"

namespace lockstep::cuda {
namespace {

namespace fs = std::filesystem;

void add_folders(std::vector<fs::path>& folders, std::string_view list) {
  std::istringstream entries{std::string(list)};
  for (std::string entry; std::getline(entries, entry, ':');) {
    if (!entry.empty() && std::ranges::count(folders, fs::path(entry)) == 0) folders.emplace_back(entry);
  }
}

std::string_view variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool is_there(const fs::path& file) {
  std::error_code unreadable;
  return fs::exists(file, unreadable);
}

}  // namespace

std::string version_text(const Version& version) { return fmt::format("{}.{}.{}", version[0], version[1], version[2]); }

LibrarySearch::LibrarySearch(const fs::path& module, std::string_view run_path, int cuda)
    // In the wheel, a module lies in site-packages/lockstep/bin.
    : cuda_(cuda), site_packages_{module.parent_path().parent_path().parent_path()} {
  add_folders(site_packages_, variable(site_packages_variable));
  add_folders(folders_, variable("LD_LIBRARY_PATH"));
  add_folders(folders_, run_path);
  // NVIDIA's installer does not always tell the system's loader of these.
  add_folders(folders_, fmt::format("/usr/local/cuda-{}/lib64", cuda));
  if (is_there(fmt::format("/usr/local/cuda/lib64/libcudart.so.{}", cuda)))
    folders_.emplace_back("/usr/local/cuda/lib64");
}

// The wheels of cuDNN and NCCL write the same files for every CUDA. A library cannot be unloaded to try the next, so
// they are told apart by the name of pip's record, such as nvidia_cudnn_cu12-9.10.2.21.dist-info.
std::optional<std::string> LibrarySearch::why_unfit(const fs::path& site, const NvidiaLibrary& library) const {
  const std::string start = fmt::format("nvidia_{}_cu", library.wheel_folder);
  std::optional<std::string> reason;
  std::error_code unreadable;
  for (const fs::path& record : fs::directory_iterator(site, unreadable)) {
    const std::string name = record.stem();
    if (record.extension() != ".dist-info" || !name.starts_with(start)) continue;
    int cuda = 0;
    Version version{};
    char mark = 0;
    if (!(std::istringstream(name.substr(start.size())) >> cuda >> mark >> version[0] >> mark >> version[1] >> mark >>
          version[2])) {
      continue;
    }
    if (cuda == cuda_ && version >= library.oldest) return std::nullopt;
    reason = fmt::format("{} {} in {} is {}.", library.name, version_text(version), site.string(),
                         cuda == cuda_ ? fmt::format("too old: lockstep needs {}", version_text(library.oldest))
                                       : fmt::format("for CUDA {}, and lockstep is built for CUDA {}", cuda, cuda_));
  }
  return reason;
}

std::optional<fs::path> LibrarySearch::find(const NvidiaLibrary& library) {
  for (const fs::path& site : site_packages_) {
    fs::path file = site / "nvidia" / library.wheel_folder / "lib" / library.file;
    if (!is_there(file)) continue;
    const std::optional<std::string> reason = why_unfit(site, library);
    if (!reason) return file;
    unfit_wheels_.push_back(*reason);
  }
  for (const fs::path& folder : folders_) {
    if (is_there(folder / library.file)) return folder / library.file;
  }
  return std::nullopt;
}

}  // namespace lockstep::cuda
