#pragma once

// Appends a field to an encoded message, or lists its fields: all of protobuf that TensorBoard's files need.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::protobuf {

void add_integer(std::string& message, uint32_t field, int64_t value);
void add_float(std::string& message, uint32_t field, float value);
void add_double(std::string& message, uint32_t field, double value);
/// A string, or another message.
void add_bytes(std::string& message, uint32_t field, const std::string& value);

struct Field {
  uint32_t number = 0;
  int64_t integer = 0;     ///< If it is one.
  std::string_view bytes;  ///< If it is a string or a message.
};

/// As far as `message` is well formed.
std::vector<Field> fields_of(std::string_view message);

inline std::string little_endian(uint64_t number, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(number >> (8 * i));
  return text;
}

}  // namespace lockstep::protobuf
