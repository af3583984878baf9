#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lockstep/io/file_content.hpp"

namespace lockstep {

bool is_zip(const FileContent& file);

/// The members of a zip file, such as a .npz. For one thread at a time.
class ZipArchive {
 public:
  /// Refuses a file that is cut short or damaged.
  explicit ZipArchive(FileContent file);
  ~ZipArchive();

  /// In the archive's order.
  const std::vector<std::string>& names() const { return names_; }
  /// The member `names()[index]`, which messages call `name`. A stored one stays mapped, and any outlives the archive.
  /// Refuses one that is damaged, encrypted, compressed by anything but deflate, or too large to unpack.
  FileContent read(size_t index, const std::string& name);

 private:
  class Reader;

  std::unique_ptr<Reader> reader_;
  std::vector<std::string> names_;
};

}  // namespace lockstep
