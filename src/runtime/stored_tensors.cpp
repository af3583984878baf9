#include "runtime/stored_tensors.hpp"

#include <algorithm>

namespace lockstep {

const HostTensor* find_tensor(std::span<const HostTensor> tensors, const std::string& name, const TensorType& type) {
  const auto found = std::ranges::find(tensors, name, &HostTensor::name);
  if (found == tensors.end()) return nullptr;
  if (found->type != type) {
    refuse("the saved tensor {} is {}, but this model needs {}", name, to_string(found->type), to_string(type));
  }
  return &*found;
}

HostTensor download(const DeviceQueue& queue, const Parameter& parameter, const float* from,
                    const std::string& suffix) {
  HostTensor tensor = HostTensor::zeros(parameter.name + suffix, {parameter.shape});
  queue.download(tensor.bytes, from);
  return to_stored(parameter, std::move(tensor));
}

bool upload(const DeviceQueue& queue, const Parameter& parameter, float* to, std::span<const HostTensor> tensors,
            const std::string& suffix) {
  const HostTensor* tensor = find_tensor(tensors, parameter.name + suffix, parameter.stored_type());
  if (tensor == nullptr) {
    queue.stream().zero(to, TensorType{parameter.shape}.bytes());
  } else if (parameter.stored_as == StoredAs::itself && parameter.stored_dtype == DType::f32) {
    queue.upload(to, tensor->bytes);
  } else {
    queue.upload(to, from_stored(parameter, *tensor).bytes);
  }
  return tensor != nullptr;
}

}  // namespace lockstep
