// A .npz file is a zip archive of .npy files. The offsets below are those of PKWARE's APPNOTE, section 4.3.

#include "data/arrays/npz.hpp"

#include <zlib.h>

#include <algorithm>
#include <vector>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/io/inflate.hpp"

namespace lockstep {
namespace {

constexpr uint64_t see_zip64 = 0xFFFFFFFF;

/// Part of the archive. Nothing can be read outside it.
class Region {
 public:
  Region(std::string_view bytes, const std::string& file) : bytes_(bytes), file_(&file) {}

  std::string_view bytes() const { return bytes_; }
  Region from(uint64_t offset) const {
    return slice(offset, bytes_.size() - std::min<uint64_t>(offset, bytes_.size()));
  }
  Region slice(uint64_t offset, uint64_t size) const {
    if (offset > bytes_.size() || size > bytes_.size() - offset) refuse_damaged();
    return {bytes_.substr(offset, size), *file_};
  }
  Region record(uint64_t offset, std::string_view signature) const {
    if (!from(offset).bytes_.starts_with(signature)) refuse_damaged();
    return from(offset);
  }
  uint64_t number(uint64_t offset, size_t size) const {
    uint64_t value = 0;
    const std::string_view digits = slice(offset, size).bytes_;
    for (size_t i = 0; i < size; ++i) value |= uint64_t{static_cast<uint8_t>(digits[i])} << (8 * i);
    return value;
  }
  [[noreturn]] void refuse_damaged() const {
    refuse("{} is cut short or damaged: its zip directory does not fit it. Write or download it again.", *file_);
  }

 private:
  std::string_view bytes_;
  const std::string* file_;
};

struct Entry {
  std::string_view name;
  bool encrypted = false;
  uint64_t method = 0;
  uint64_t checksum = 0;
  uint64_t packed_size = 0;
  uint64_t size = 0;
  uint64_t offset = 0;
};

Region find_directory(const Region& archive) {
  constexpr size_t longest_end = 22 + 0xFFFF;  // With its comment.
  constexpr size_t locator_bytes = 20;
  const size_t tail = archive.bytes().size() - std::min(archive.bytes().size(), longest_end);
  const size_t found = archive.from(tail).bytes().rfind("PK\x05\x06");
  if (found == std::string_view::npos) archive.refuse_damaged();
  const size_t end = tail + found;
  if (end >= locator_bytes && archive.from(end - locator_bytes).bytes().starts_with("PK\x06\x07")) {
    const Region end64 = archive.record(archive.number(end - locator_bytes + 8, 8), "PK\x06\x06");
    return archive.slice(end64.number(48, 8), end64.number(40, 8));
  }
  return archive.slice(archive.number(end + 16, 4), archive.number(end + 12, 4));
}

void read_zip64_fields(Region extras, Entry& entry) {
  for (; extras.bytes().size() >= 4; extras = extras.from(4 + extras.number(2, 2))) {
    if (extras.number(0, 2) != 1) continue;
    uint64_t at = 4;
    for (uint64_t* field : {&entry.size, &entry.packed_size, &entry.offset}) {
      if (*field == see_zip64) *field = extras.number(std::exchange(at, at + 8), 8);
    }
  }
}

std::vector<Entry> list_entries(const Region& archive) {
  constexpr size_t fixed_bytes = 46;
  std::vector<Entry> entries;
  for (Region rest = find_directory(archive); !rest.bytes().empty();) {
    const Region record = rest.record(0, "PK\x01\x02");
    const uint64_t name_bytes = record.number(28, 2);
    const uint64_t extra_bytes = record.number(30, 2);
    Entry entry{.name = record.slice(fixed_bytes, name_bytes).bytes(),
                .encrypted = (record.number(8, 2) & 1U) != 0,
                .method = record.number(10, 2),
                .checksum = record.number(16, 4),
                .packed_size = record.number(20, 4),
                .size = record.number(24, 4),
                .offset = record.number(42, 4)};
    read_zip64_fields(record.slice(fixed_bytes + name_bytes, extra_bytes), entry);
    if (entry.name.ends_with(".npy")) {
      entry.name.remove_suffix(4);
      entries.push_back(entry);
    }
    rest = record.from(fixed_bytes + name_bytes + extra_bytes + record.number(32, 2));
  }
  return entries;
}

Entry choose_entry(const std::vector<Entry>& entries, std::string_view member, const std::string& file) {
  constexpr size_t most_named = 20;
  if (entries.empty()) {
    refuse("{} is a zip archive without a .npy file in it, like a .pt file.\n  Save the arrays with numpy.savez.",
           file);
  }
  if (member.ends_with(".npy")) member.remove_suffix(4);
  if (member.empty() && entries.size() == 1) return entries.front();
  if (const auto found = std::ranges::find(entries, member, &Entry::name); found != entries.end()) return *found;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(entries.size(), most_named); ++i)
    names.push_back(quote(entries[i].name.substr(0, 100)));
  refuse("{} {}: it has {}.\n  Name one after a colon, as in data.npz:x.", file,
         member.empty() ? "holds more than one array" : "has no array " + quote(member), join_words(names));
}

}  // namespace

bool is_zip(const FileContent& file) {
  return as_text(file.bytes()).starts_with("PK\x03\x04") || as_text(file.bytes()).starts_with("PK\x05\x06");
}

FileContent read_npz_member(const FileContent& archive, std::string_view member) {
  constexpr uint64_t stored = 0;
  constexpr uint64_t deflated = 8;
  const Region whole(as_text(archive.bytes()), archive.name());
  const Entry entry = choose_entry(list_entries(whole), member, archive.name());
  const std::string name = fmt::format("{}:{}", archive.name(), entry.name);
  if (entry.encrypted || (entry.method != stored && entry.method != deflated)) {
    refuse("{} is encrypted, or packed in a way that NumPy does not use.\n  Save it with numpy.savez.", name);
  }
  const Region local = whole.record(entry.offset, "PK\x03\x04");
  const std::string_view packed =
      local.slice(30 + local.number(26, 2) + local.number(28, 2), entry.packed_size).bytes();
  if (entry.method == deflated) check_unpacked_size(entry.size, packed.size(), name);
  const std::span<const std::byte> bytes = std::as_bytes(std::span(packed));
  FileContent content = entry.method == stored ? archive.part(name, bytes) : archive.inflated_part(name, bytes);

  // A large stored member is mapped and not read through, like a .npy file, which has no checksum at all.
  const size_t size = content.bytes().size();
  const bool checked = entry.method == deflated || size <= most_bytes_hashed;
  if (size != entry.size ||
      (checked && crc32_z(0, reinterpret_cast<const Bytef*>(content.bytes().data()), size) != entry.checksum)) {
    refuse("{} is damaged: it does not have the checksum that its archive gives. Write or download it again.", name);
  }
  return content;
}

}  // namespace lockstep
