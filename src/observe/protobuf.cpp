#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "observe/protobuf.hpp"

namespace lockstep::protobuf {

using protozero::pbf_writer;

void add_integer(std::string& message, uint32_t field, int64_t value) { pbf_writer(message).add_int64(field, value); }

void add_float(std::string& message, uint32_t field, float value) { pbf_writer(message).add_float(field, value); }

void add_double(std::string& message, uint32_t field, double value) { pbf_writer(message).add_double(field, value); }

void add_bytes(std::string& message, uint32_t field, const std::string& value) {
  pbf_writer(message).add_bytes(field, value);
}

std::vector<Field> fields_of(std::string_view message) {
  std::vector<Field> fields;
  try {
    for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
      Field field{.number = reader.tag()};
      if (reader.wire_type() == protozero::pbf_wire_type::varint) {
        field.integer = reader.get_int64();
      } else if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
        const protozero::data_view bytes = reader.get_view();
        field.bytes = {bytes.data(), bytes.size()};
      } else {
        reader.skip();
      }
      fields.push_back(field);
    }
  } catch (const protozero::exception&) {
    return fields;
  }
  return fields;
}

}  // namespace lockstep::protobuf
