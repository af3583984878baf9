#include "launch/bundled_mpi.hpp"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/launch/machine.hpp"

namespace lockstep {
namespace {

bool needs_no_quoting(unsigned char letter) {
  return std::isalnum(letter) != 0 || letter > 127 || std::string_view("/._-+@").find(letter) != std::string::npos;
}

}  // namespace

std::optional<BundledMpi> BundledMpi::find() {
  std::error_code unreadable;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", unreadable);
  const std::filesystem::path package = self.parent_path().parent_path();
  // The first file tells the Python package from a prefix that happens to have a folder mpi/.
  const bool is_there =
      std::filesystem::exists(package / "py.typed", unreadable) && std::filesystem::exists(package / "mpi", unreadable);
  return is_there ? std::optional(BundledMpi(package / "mpi")) : std::nullopt;
}

Variables BundledMpi::location() const {
  return {
      {"OPAL_PREFIX", folder_},
      {"OPAL_BINDIR", folder_ / "bin"},
      {"OPAL_LIBDIR", folder_ / "lib"},
      {"OPAL_PKGLIBDIR", folder_ / "lib/openmpi"},
      {"OPAL_PKGDATADIR", folder_ / "share/openmpi"},
      {"OPAL_SYSCONFDIR", folder_ / "etc"},
      {"PMIX_PREFIX", folder_},
      {"PMIX_PKGLIBDIR", folder_ / "lib/pmix"},
      {"PMIX_PKGDATADIR", folder_ / "share/pmix"},
      {"PMIX_SYSCONFDIR", folder_ / "etc"},
      // It has no plugins, and the system's would bring a second hwloc into the process.
      {"HWLOC_PLUGINS_PATH", folder_ / "lib/hwloc"},
  };
}

Variables BundledMpi::settings_for(const JobLayout& layout) const {
  const std::string folder = folder_;
  const auto refuse_folder = [&](std::string_view job, char letter) {
    refuse("Open MPI cannot start {} from a folder with {} in its path: {}\n  Install lockstep in another folder.", job,
           quote(std::string(1, letter)), folder_.parent_path().string());
  };
  // Open MPI splits its lists of folders there.
  if (folder.find(':') != std::string::npos) refuse_folder("ranks", ':');
  // Its usual way to start ranks demands an ssh, even for this host alone.
  if (layout.is_local) return {{"OMPI_MCA_plm", "isolated"}};

  // This line goes to a shell on each host, or is split at spaces for srun.
  if (const auto odd = std::ranges::find_if_not(folder, needs_no_quoting); odd != folder.end()) {
    refuse_folder("ranks on other hosts", *odd);
  }
  std::string daemon = "env";
  for (const auto& [name, value] : location()) daemon += fmt::format(" {}={}", name, value);
  return {{"OMPI_MCA_orte_launch_agent", fmt::format("{} {}/bin/orted", daemon, folder)}};
}

bool has_bundled_mpi() { return BundledMpi::find().has_value(); }

void locate_bundled_mpi() {
  const std::optional<BundledMpi> mpi = BundledMpi::find();
  if (!mpi) return;
  for (const auto& [name, value] : mpi->location()) checked(::setenv(name.c_str(), value.c_str(), 1), "set " + name);
}

}  // namespace lockstep
