#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "lockstep/io/zip_archive.hpp"
#include "lockstep/pt2/archive.hpp"

namespace lockstep::pt2 {

/// An archive's files, by their paths below its root folder.
class Archive::Members {
 public:
  /// Refuses another kind of file, and says what it is.
  explicit Members(const FileContent& file);

  std::optional<FileContent> find(const std::string& path);
  /// Refuses one that is missing.
  FileContent at(const std::string& path);

 private:
  [[noreturn]] void refuse_other_zip() const;
  bool has_name_ending(std::string_view end) const;

  std::string origin_;
  ZipArchive zip_;
  std::map<std::string, size_t> index_of_;
  std::map<std::string, FileContent> opened_;  ///< Opening one checks its checksum.
  std::mutex mutex_;
};

}  // namespace lockstep::pt2
