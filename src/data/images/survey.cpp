#include "data/images/survey.hpp"

#include <fcntl.h>

#include <algorithm>

#include "data/images/image_hashes.hpp"
#include "data/pipeline/workers.hpp"
#include "lockstep/core/files.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

// A folder up to this size takes a few seconds to decode on one core.
constexpr int64_t most_files_checked = 20'000;
constexpr uintmax_t most_bytes_checked = uintmax_t{256} << 20U;
constexpr int64_t sampled_files = 256;
constexpr size_t largest_file = size_t{1} << 30U;
constexpr size_t most_files_named = 20;

std::string read_image_file(const std::filesystem::path& path) try {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const File file(path, O_RDONLY | O_NONBLOCK, ExitCode::bad_input);
  const size_t size = file.size();
  if (size > largest_file) refuse("{} is larger than the limit, {}", path.string(), format_bytes(largest_file));
  std::string bytes(size, '\0');
  bytes.resize(file.read(std::as_writable_bytes(std::span(bytes))));
  return bytes;
} catch (const Error& error) {
  throw CorruptSample(error.what());
}

bool is_small(const ImageList& list) {
  if (list.size() > most_files_checked) return false;
  uintmax_t total = 0;
  for (int64_t id = 0; id < list.size() && total <= most_bytes_checked; ++id) {
    std::error_code unreadable;
    const uintmax_t bytes = std::filesystem::file_size(list.path(id), unreadable);
    if (!unreadable) total += bytes;
  }
  return total <= most_bytes_checked;
}

uint64_t hash_text(std::string_view text) { return hash_bytes(std::as_bytes(std::span(text))); }

struct Finding {
  uint64_t hash = 0;
  bool uses_low_bits = false;
  std::string damage;  ///< Empty for a sound image.
};

/// Of the images 0, `stride`, 2 · `stride` and so on.
std::vector<Finding> examine(const ImageList& list, int64_t stride, int threads) {
  std::vector<Finding> findings(divide_up(list.size(), stride));
  Workers(threads).for_each(std::ssize(findings), [&](int64_t i) {
    try {
      with_image_file(list.path(i * stride), [&](std::string_view file) {
        findings[i].uses_low_bits = Image(file).check();
        findings[i].hash = hash_text(file);
      });
    } catch (const CorruptSample& corrupt) {
      findings[i].damage = corrupt.what();
    }
  });
  return findings;
}

std::vector<std::string> describe_damage(const std::vector<Finding>& findings) {
  std::vector<std::string> lines;
  int64_t unnamed = 0;
  for (const Finding& finding : findings) {
    if (finding.damage.empty()) continue;
    if (lines.size() < most_files_named) {
      lines.push_back(finding.damage);
    } else {
      ++unnamed;
    }
  }
  if (unnamed > 0) lines.push_back(fmt::format("{} cannot be read", count_of(unnamed, "more image")));
  return lines;
}

[[noreturn]] void refuse_damage(const std::vector<std::string>& lines) {
  std::string message;
  for (const std::string& line : lines) message += line + ".\n  ";
  refuse("{}{}", message, advice_on_corrupt_images);
}

// One such image may only be dark. Most of a folder are a sensor's 8 to 12 bits, whose scale no file states.
void require_full_range(const ImageList& list, const std::vector<Finding>& findings) {
  if (2 * std::ranges::count_if(findings, &Finding::uses_low_bits) <= std::ssize(findings)) return;
  refuse(
      "most images in {} are 16-bit PNGs with no value above 4,095, so read as bytes they would be nearly black.\n"
      "  Scale them to the full range of 8 or 16 bits, or save them as an array of floats for the format \"npy\".",
      list.root().string());
}

void require_every_class(const FoundImages& found, const ImageList& sound, const std::string& first_damage) {
  std::vector<bool> is_lost(found.class_names.size());
  for (const int32_t label : found.list.labels()) is_lost.at(label) = true;
  for (const int32_t label : sound.labels()) is_lost.at(label) = false;
  const auto lost = std::find(is_lost.begin(), is_lost.end(), true);
  if (lost == is_lost.end()) return;
  refuse("no image of the class {} can be read.\n  {}.\n  Replace them, or move that folder away.",
         quote(found.class_names[lost - is_lost.begin()]), first_damage);
}

}  // namespace

void with_image_file(const std::filesystem::path& path, const std::function<void(std::string_view)>& use) try {
  use(read_image_file(path));
} catch (const BadImage& bad) {
  throw CorruptSample(fmt::format("{} {}", path.string(), bad.what()));
}

uint64_t survey_images(FoundImages& found, const SourceRequest& request, OpenedSource& opened) {
  const ImageList& list = found.list;
  const bool skip = request.reading.skip_corrupt && request.use != SourceUse::predict;
  const bool small = is_small(list);
  const int64_t sample_stride = small ? 1 : divide_up(list.size(), sampled_files);
  // A score must count each sound image once and nothing else, and it reads them all anyway.
  const int64_t stride = skip && request.use == SourceUse::eval ? 1 : sample_stride;
  const std::vector<Finding> findings = examine(list, stride, request.reading.threads);
  const std::vector<std::string> damage = describe_damage(findings);
  if (!damage.empty() && !skip) refuse_damage(damage);
  if (request.use == SourceUse::train && request.edition() > 1) require_full_range(list, findings);
  for (const std::string& line : damage) found.notices.push_back({.text = line + "; skipping", .warning = true});

  // `skip` must not change the fingerprint, so that a run which a corrupt image stopped can resume with it.
  ImageList sound(list.root());
  uint64_t fingerprint = 0;
  for (int64_t id = 0; id < list.size(); ++id) {
    const bool corrupt = id % stride == 0 && !findings[id / stride].damage.empty();
    if (!corrupt) sound.add(list.name(id), list.labels()[id]);
    if (corrupt && small) continue;
    const uint64_t identity = id % sample_stride == 0 ? findings[id / stride].hash : hash_text(list.name(id));
    const std::array record{identity, static_cast<uint64_t>(list.labels()[id])};
    fingerprint = hash_bytes(std::as_bytes(std::span(record)), fingerprint);
  }
  if (sound.size() == 0) refuse("no image in {} can be read.\n  {}.", list.root().string(), damage.front());
  if (request.use == SourceUse::train && !damage.empty()) require_every_class(found, sound, damage.front());
  if (!small && request.use != SourceUse::predict) list_parts(list, request.reading.threads, opened.parts);
  if (!small && request.holdout > 0) opened.hashes = hashes_of_files(sound);
  found.list = std::move(sound);
  return fingerprint;
}

}  // namespace lockstep
