#include "launch/mpi_settings.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <iomanip>
#include <sstream>

#include "launch/lists.hpp"
#include "lockstep/comm/mpi_version.hpp"
#include "lockstep/core/files.hpp"

namespace lockstep {
namespace {

constexpr std::array mca_prefixes{"OMPI_MCA_", "PRTE_MCA_"};

std::string without_blanks(const std::string& text) {
  const size_t first = text.find_first_not_of(" \t\r");
  return first == std::string::npos ? "" : text.substr(first, text.find_last_not_of(" \t\r") + 1 - first);
}

// "--mca name value", any number of times. Only here does Open MPI take quotes off a value.
bool take_flags(const std::string& line, std::map<std::string, std::string>& parameters) {
  std::istringstream words(line);
  bool has_any = false;
  for (std::string flag, name, value; words >> flag >> name >> std::ws && (flag == "--mca" || flag == "-mca");) {
    if (words >> std::quoted(value, words.peek() == '\'' ? '\'' : '"')) parameters[name] = value;
    has_any = true;
  }
  return has_any;
}

// Those, or lines of "name = value". As in Open MPI, a file that cannot be read is passed over.
std::map<std::string, std::string> read_parameters(const std::string& path) {
  std::map<std::string, std::string> parameters;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (take_flags(line, parameters)) continue;
    const size_t equals = line.find('=');
    const std::string name = without_blanks(line.substr(0, equals));
    if (equals == std::string::npos || name.find_first_of("#/ \t") != std::string::npos) continue;
    parameters[name] = without_blanks(line.substr(equals + 1));
  }
  return parameters;
}

}  // namespace

MpiSettings::MpiSettings(Variables environment, const std::filesystem::path& folder)
    : environment_(std::move(environment)), folder_(folder) {
  read_files("OMPI_MCA_", ".openmpi/mca-params.conf", "openmpi-mca-params.conf");
  if (open_mpi_major_version() >= 5) read_files("PRTE_MCA_", ".prte/mca-params.conf", "prte-mca-params.conf");
}

// The first file that has a parameter wins.
void MpiSettings::read_files(const std::string& prefix, const std::string& own, const std::string& shared) {
  const std::string home = value_of(environment_, "HOME");
  std::string list = fmt::format("{}/{},{}", home, own, (folder_ / shared).string());
  for (const char* name : {"mca_param_files", "mca_base_param_files"}) {
    if (environment_.contains(prefix + name)) list = environment_.at(prefix + name);
  }
  if (list == "none") return;
  for (const std::string& path : entries_in(list, ',')) {
    for (const auto& [name, value] : read_parameters(path)) {
      in_files_.emplace(prefix + name, Setting{.value = value.starts_with("~/") ? home + value.substr(1) : value,
                                               .origin = fmt::format("{} in {}", name, path)});
    }
  }
}

std::optional<MpiSettings::Setting> MpiSettings::find(std::initializer_list<std::string_view> names) const {
  std::optional<Setting> in_a_file;
  for (const std::string_view name : names) {
    for (const char* prefix : mca_prefixes) {
      const std::string variable = fmt::format("{}{}", prefix, name);
      if (const auto set = environment_.find(variable); set != environment_.end()) {
        return set->second.empty() ? std::nullopt : std::optional(Setting{.value = set->second, .origin = variable});
      }
      if (!in_a_file && in_files_.contains(variable)) in_a_file = in_files_.at(variable);
    }
  }
  return in_a_file && !in_a_file->value.empty() ? in_a_file : std::nullopt;
}

std::optional<std::filesystem::path> MpiSettings::default_hostfile() const {
  if (const std::optional<Setting> named = find({"orte_default_hostfile", "prte_default_hostfile"})) {
    return named->value == "none" ? std::nullopt : std::optional<std::filesystem::path>(named->value);
  }
  const auto usual = folder_ / (open_mpi_major_version() >= 5 ? "prte-default-hostfile" : "openmpi-default-hostfile");
  return !folder_.empty() && is_there(usual) ? std::optional(usual) : std::nullopt;
}

bool MpiSettings::keeps_domains() const {
  const std::optional<Setting> keep = open_mpi_major_version() >= 5
                                          ? find({"prte_keep_fqdn_hostnames", "orte_keep_fqdn_hostnames"})
                                          : find({"orte_keep_fqdn_hostnames"});
  constexpr std::array denials{"0", "false", "f", "disabled", "no", "n"};
  return keep && std::ranges::find(denials, keep->value) == denials.end();
}

bool MpiSettings::hide(const std::vector<std::string>& names, Variables& environment) const {
  const auto is_in_file_of = [&](const std::string& prefix) {
    return std::ranges::any_of(names, [&](const std::string& name) { return in_files_.contains(prefix + name); });
  };
  // An empty variable would still count as set. So the files are switched off, and what else they say is passed on.
  if (is_in_file_of("OMPI_MCA_")) {
    for (const auto& [variable, setting] : in_files_) {
      if (variable.starts_with("OMPI_MCA_")) environment.emplace(variable, setting.value);
    }
    environment.erase("OMPI_MCA_mca_param_files");
    environment["OMPI_MCA_mca_base_param_files"] = "none";
  }
  for (const char* prefix : mca_prefixes) {
    for (const std::string& name : names) environment.erase(prefix + name);
  }
  return !is_in_file_of("PRTE_MCA_");
}

}  // namespace lockstep
