#include "observe/protobuf.hpp"

#include <bit>

namespace lockstep::protobuf {
namespace {

enum class WireType : uint32_t { varint = 0, fixed64 = 1, with_length = 2, fixed32 = 5 };

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string key(uint32_t field, WireType type) { return varint((field << 3) | static_cast<uint32_t>(type)); }

uint64_t take_varint(std::string_view& bytes) {
  uint64_t number = 0;
  for (int shift = 0; !bytes.empty() && shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    number |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) break;
  }
  return number;
}

}  // namespace

void add_integer(std::string& message, uint32_t field, int64_t value) {
  message += key(field, WireType::varint) + varint(value);
}

void add_float(std::string& message, uint32_t field, float value) {
  message += key(field, WireType::fixed32) + little_endian(std::bit_cast<uint32_t>(value), 4);
}

void add_double(std::string& message, uint32_t field, double value) {
  message += key(field, WireType::fixed64) + little_endian(std::bit_cast<uint64_t>(value), 8);
}

void add_bytes(std::string& message, uint32_t field, const std::string& value) {
  message += key(field, WireType::with_length) + varint(value.size()) + value;
}

std::vector<Field> fields_of(std::string_view message) {
  std::vector<Field> fields;
  while (!message.empty()) {
    const uint64_t tag = take_varint(message);
    const auto type = static_cast<WireType>(tag & 7);
    Field field{.number = static_cast<uint32_t>(tag >> 3)};
    if (type == WireType::varint) {
      field.integer = static_cast<int64_t>(take_varint(message));
    } else {
      const uint64_t fixed_length = type == WireType::fixed64 ? 8 : 4;
      const uint64_t length = type == WireType::with_length ? take_varint(message) : fixed_length;
      if (length > message.size()) break;
      field.bytes = message.substr(0, length);
      message.remove_prefix(length);
    }
    fields.push_back(field);
  }
  return fields;
}

}  // namespace lockstep::protobuf
