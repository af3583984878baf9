#include "data/images/image_hashes.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "data/images/survey.hpp"
#include "data/pipeline/workers.hpp"
#include "lockstep/core/files.hpp"
#include "lockstep/core/hash.hpp"

namespace lockstep {
namespace {

constexpr int64_t files_in_a_part = 256;

/// A file that cannot be read is known by its id here, and reported when training reads it.
uint64_t hash_of_id(int64_t id) { return hash_bytes(std::as_bytes(std::span(&id, 1))); }

uint64_t hash_file(const ImageList& list, int64_t id) try {
  uint64_t hash = 0;
  with_image_file(list.path(id), [&](std::string_view file) { hash = hash_bytes(std::as_bytes(std::span(file))); });
  return hash;
} catch (const CorruptSample&) {
  return hash_of_id(id);
}

uint64_t hash_middle(const ImageList& list, int64_t id) try {
  const File file(list.path(id), O_RDONLY | O_NONBLOCK, ExitCode::bad_input);
  const size_t size = file.size();
  std::array<std::byte, 512> middle{};
  if (::pread(file.descriptor(), middle.data(), middle.size(), static_cast<off_t>(size / 2)) < 0) file.fail_to("read");
  return hash_bytes(middle, size);
} catch (const Error&) {
  return hash_of_id(id);
}

ContentPart describe_part(const ImageList& list, int64_t first, int64_t end) {
  ContentPart part{.name = fmt::format("an image of {} between {} and {}", list.root().string(), list.name(first),
                                       list.name(end - 1))};
  for (int64_t id = first; id < end; ++id) {
    struct stat status{};
    if (::stat(list.path(id).c_str(), &status) != 0) continue;
    const std::array<int64_t, 3> version{status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
    part.bytes += status.st_size;
    part.stamp = hash_bytes(std::as_bytes(std::span(version)), part.stamp);
  }
  return part;
}

}  // namespace

void list_parts(const ImageList& list, int threads, std::vector<ContentPart>& parts) {
  const auto shared = std::make_shared<const ImageList>(list);
  const int64_t before = std::ssize(parts);
  const int64_t count = divide_up(list.size(), files_in_a_part);
  parts.resize(before + count);
  Workers(threads).for_each(count, [&](int64_t index) {
    const int64_t first = index * files_in_a_part;
    const int64_t end = std::min(first + files_in_a_part, list.size());
    ContentPart& part = parts[before + index] = describe_part(list, first, end);
    part.hash = [shared, first, end] {
      std::vector<uint64_t> hashes(end - first);
      for (int64_t id = first; id < end; ++id) hashes[id - first] = hash_file(*shared, id);
      return hash_bytes(std::as_bytes(std::span(hashes)));
    };
  });
}

SampleHashes hashes_of_files(const ImageList& list) {
  const auto shared = std::make_shared<const ImageList>(list);
  return {.quick = [shared](int64_t id) { return hash_middle(*shared, id); },
          .full = [shared](int64_t id) { return hash_file(*shared, id); }};
}

}  // namespace lockstep
