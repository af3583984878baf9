#pragma once

#include "lockstep/data/batch.hpp"
#include "lockstep/model/model.hpp"

namespace lockstep {

/// A copy of a field of the batch as the model's layers get it, and so with normalised floats in place of bytes.
inline HostTensor layer_field(const Batch& batch, const Model& model, size_t field) {
  const Field each = model.data().layer_sample().fields[field];
  HostTensor copy =
      HostTensor::zeros(each.name, {.shape = batched(batch.samples, each.type.shape), .dtype = each.type.dtype});
  const std::span<const std::byte> bytes = batch.field(field);
  if (model.sample().fields[field].type.dtype == DType::u8) {
    ops::Normalize(model.data().byte_scales)
        .apply(copy.type.shape, elements_of<uint8_t>(bytes).data(), copy.values<float>().data());
  } else {
    copy.bytes.assign(bytes.begin(), bytes.end());
  }
  return copy;
}

/// Likewise, all fields.
inline std::vector<HostTensor> layer_fields(const Batch& batch, const Model& model) {
  std::vector<HostTensor> fields;
  fields.reserve(model.sample().fields.size());
  for (size_t field = 0; field < model.sample().fields.size(); ++field)
    fields.push_back(layer_field(batch, model, field));
  return fields;
}

}  // namespace lockstep
