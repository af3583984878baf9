#include "lockstep/io/zip_archive.hpp"

#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/helpers.hpp"

using namespace lockstep;

namespace {

struct Member {
  std::string name;
  std::string content;
  uint32_t crc = 0;
  size_t padding = 0;  ///< In the local header alone, as PyTorch aligns its tensors.
};

std::string little_endian(size_t number, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(number >> (8 * i));
  return text;
}

/// Stores them as section 4.3 of PKWARE's APPNOTE lays out.
std::string zip_of(const std::vector<Member>& members) {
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

// The check value of CRC-32.
const Member digits{.name = "net/data/0", .content = "123456789", .crc = 0xCBF43926, .padding = 21};

}  // namespace

TEST_CASE("a stored member of a zip archive is not copied, and outlives the archive") {
  const std::string bytes = zip_of({{.name = "empty"}, digits});
  const FileContent file("net.pt2", bytes);
  CHECK(ZipArchive(file).names() == std::vector<std::string>{"empty", "net/data/0"});
  CHECK(ZipArchive(file).read(0, "empty").bytes().empty());
  const FileContent member = ZipArchive(file).read(1, "digits");
  CHECK(as_text(member.bytes()) == "123456789");
  CHECK(member.bytes().data() == file.bytes().data() + bytes.find("123456789"));
}

TEST_CASE("a zip archive that is cut anywhere is refused") {
  const std::string bytes = zip_of({digits});
  for (size_t size = 1; size < bytes.size(); ++size) {
    CHECK_THAT(test::error_of([&] { ZipArchive(FileContent("a.zip", bytes.substr(0, size))).read(0, "digits"); }),
               ContainsSubstring("a.zip is cut short or damaged"));
  }
}

TEST_CASE("no damaged byte of a zip archive changes a member in silence") {
  const std::string bytes = zip_of({digits});
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] ^= 0x41;
    try {
      ZipArchive archive(FileContent("a.zip", damaged));
      if (archive.names().empty()) continue;
      const FileContent member = archive.read(0, "digits");
      CHECK(as_text(member.bytes()) == "123456789");
    } catch (const Error& error) {
      CHECK(error.code() == ExitCode::bad_input);
    }
  }
}
