#pragma once

#include <filesystem>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launch/environment.hpp"

namespace lockstep {

/// The user's MCA parameters, from where Open MPI reads them: variables, and then the mca-params.conf files.
class MpiSettings {
 public:
  struct Setting {
    std::string value;
    std::string origin;  ///< For messages: a variable, or a parameter and its file.
  };

  /// No files are read.
  MpiSettings() = default;
  /// `folder` is Open MPI's own etc/.
  MpiSettings(Variables environment, const std::filesystem::path& folder);

  /// A parameter goes by several `names`, without their prefix: Open MPI 4's, PRRTE's, and older ones.
  std::optional<Setting> find(std::initializer_list<std::string_view> names) const;

  /// The file that mpirun would take its hosts from, unless that is switched off or is not there.
  std::optional<std::filesystem::path> default_hostfile() const;
  /// Whether mpirun takes node-a.one and node-a.two for two hosts.
  bool keeps_domains() const;
  /// Changes the `environment` of an mpirun so that it sees none of these parameters, not even in a file.
  /// Returns false if one is in PRRTE's own files, which cannot be switched off.
  bool hide(const std::vector<std::string>& names, Variables& environment) const;

 private:
  void read_files(const std::string& prefix, const std::string& own, const std::string& shared);

  Variables environment_;
  std::filesystem::path folder_;
  std::map<std::string, Setting> in_files_;  ///< By the variable that would set the same.
};

}  // namespace lockstep
