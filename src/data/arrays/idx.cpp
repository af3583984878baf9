// MNIST's format: two zero bytes, a byte for the element type, a byte for the number of axes, a 32-bit length for each
// axis, and then the elements. All is big-endian.

#include <algorithm>
#include <array>

#include "data/arrays/array_source.hpp"
#include "data/arrays/new_arrays.hpp"
#include "data/formats.hpp"

namespace lockstep {
namespace {

struct IdxType {
  uint8_t tag;
  std::string_view code;
};

constexpr std::array<IdxType, 6> idx_types{
    {{0x08, "u1"}, {0x09, "i1"}, {0x0B, "i2"}, {0x0C, "i4"}, {0x0D, "f4"}, {0x0E, "f8"}}};
constexpr size_t word_bytes = 4;

int64_t big_endian_word(std::span<const std::byte> bytes) {
  uint32_t word = 0;
  for (const std::byte byte : bytes.first(word_bytes)) word = (word << 8U) | std::to_integer<uint32_t>(byte);
  return word;
}

ArrayHeader parse_header(const FileContent& file) {
  const std::span<const std::byte> bytes = file.bytes();
  if (bytes.size() < word_bytes) refuse_cut_header(file);
  const auto* type = std::ranges::find(idx_types, std::to_integer<uint8_t>(bytes[2]), &IdxType::tag);
  if (bytes[0] != std::byte{0} || bytes[1] != std::byte{0} || type == idx_types.end()) refuse_as_foreign(file, "idx");

  const auto axes = std::to_integer<size_t>(bytes[3]);
  ArrayHeader header{.bytes = word_bytes * (1 + axes),
                     .element = find_element_type(type->code, std::endian::big).value()};
  if (bytes.size() < header.bytes) refuse_cut_header(file);
  for (size_t axis = 1; axis <= axes; ++axis) header.shape.push_back(big_endian_word(bytes.subspan(word_bytes * axis)));
  return header;
}

Array open_idx(const std::filesystem::path& path) {
  FileContent file(path);
  ArrayHeader header = parse_header(file);
  // Layers expect images to have a channel axis.
  if (header.shape.size() == 3) header.shape.insert(header.shape.begin() + 1, 1);
  return {std::move(file), std::move(header)};
}

SourceOptions read_idx_options(const Section& source) {
  constexpr std::string_view labels_help = "the idx file of labels";
  return {.open = pair_arrays({.key = source.name(),
                               .inputs = {{default_input_name, source.file("inputs", "the idx file of inputs")}},
                               .labels = source.has("labels") ? source.file("labels", labels_help)
                                                              : source.optional_path("labels", labels_help)},
                              open_idx)};
}

}  // namespace

Format idx_format() { return {.name = "idx", .read_options = read_idx_options, .keys_for = keys_for_arrays}; }

}  // namespace lockstep
