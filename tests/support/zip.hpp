#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lockstep::test {

struct ZipMember {
  std::string name;
  std::string content;
  uint32_t crc = 0;
  size_t padding = 0;  ///< In the local header alone, as PyTorch aligns its tensors.
};

/// Stores them as section 4.3 of PKWARE's APPNOTE lays out.
inline std::string zip_of(const std::vector<ZipMember>& members) {
  const auto little_endian = [](size_t number, int bytes) {
    std::string text;
    for (int i = 0; i < bytes; ++i) text += static_cast<char>(number >> (8 * i));
    return text;
  };
  std::string body;
  std::string directory;
  for (const auto& [name, content, crc, padding] : members) {
    const std::string size = little_endian(content.size(), 4);
    const std::string fields =
        little_endian(20, 2) + std::string(8, 0) + little_endian(crc, 4) + size + size + little_endian(name.size(), 2);
    const std::string extra = "FB" + little_endian(padding, 2) + std::string(padding, 'Z');
    directory += "PK\1\2" + little_endian(20, 2) + fields + std::string(12, 0) + little_endian(body.size(), 4) + name;
    body += "PK\3\4" + fields + little_endian(extra.size(), 2) + name + extra + content;
  }
  const std::string count = little_endian(members.size(), 2);
  return body + directory + "PK\5\6" + std::string(4, 0) + count + count + little_endian(directory.size(), 4) +
         little_endian(body.size(), 4) + std::string(2, 0);
}

}  // namespace lockstep::test
