#pragma once

#include "lockstep/data/batch.hpp"
#include "lockstep/model/model.hpp"

namespace lockstep {

/// A copy of the batch's inputs as the model's layers get them, and so with normalised floats in place of bytes.
inline HostTensor layer_inputs(const Batch& batch, const Model& model) {
  const TensorType each = model.data().layer_input();
  HostTensor inputs = HostTensor::zeros("inputs", {.shape = batched(batch.samples, each.shape), .dtype = each.dtype});
  if (model.input().dtype == DType::u8) {
    ops::Normalize(model.data().byte_scales)
        .apply(inputs.type.shape, reinterpret_cast<const uint8_t*>(batch.inputs.data()), inputs.values<float>().data());
  } else {
    inputs.bytes.assign(batch.inputs.begin(), batch.inputs.end());
  }
  return inputs;
}

}  // namespace lockstep
