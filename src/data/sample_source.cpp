#include "lockstep/data/sample_source.hpp"

#include <vector>

namespace lockstep {

const std::string& SourceInfo::name_of(size_t field) const {
  if (spec.fields[field].is_target) return targets_name;
  return field < input_files.size() ? input_files[field] : inputs_name;
}

void SampleSource::read_field(int64_t id, size_t field, std::span<std::byte> into) const {
  thread_local std::vector<std::span<std::byte>> buffers;
  buffers.assign(info().spec.fields.size(), {});
  buffers[field] = into;
  read(id, std::nullopt, buffers);
}

}  // namespace lockstep
