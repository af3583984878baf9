#include "lockstep/core/files.hpp"

#include "support/catch.hpp"
#include "support/helpers.hpp"

namespace lockstep {
namespace {

TEST_CASE("an atomic write replaces the file and leaves nothing beside it") {
  const test::TemporaryFolder folder;
  const auto path = folder.write("state", "old and longer");
  write_file_atomically(path, "new");
  CHECK(read_file(path, 100, ExitCode::storage) == "new");
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("a file that cannot be read is named with the cause") {
  const test::TemporaryFolder folder;
  CHECK_THAT(test::error_of([&] { read_file(folder.path() / "gone", 9, ExitCode::storage); }, ExitCode::storage),
             ContainsSubstring("gone: No such file"));
  CHECK_THAT(test::error_of([&] { read_file(folder.write("big", "0123456789"), 9, ExitCode::bad_input); }),
             ContainsSubstring("larger than the limit"));
  CHECK_THAT(test::error_of([&] { MappedFile(folder.path(), ExitCode::bad_input); }), ContainsSubstring("a folder"));
}

TEST_CASE("a mapped file shows its bytes") {
  const test::TemporaryFolder folder;
  CHECK(MappedFile(folder.write("empty", ""), ExitCode::bad_input).bytes().empty());
  CHECK(MappedFile(folder.write("two", "ab"), ExitCode::bad_input).bytes()[1] == std::byte{'b'});
}

}  // namespace
}  // namespace lockstep
