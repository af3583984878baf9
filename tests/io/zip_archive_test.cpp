#include "lockstep/io/zip_archive.hpp"

#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/helpers.hpp"
#include "support/zip.hpp"

using namespace lockstep;

namespace {

using test::zip_of;

// The check value of CRC-32.
const test::ZipMember digits{.name = "net/data/0", .content = "123456789", .crc = 0xCBF43926, .padding = 21};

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
