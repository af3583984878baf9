#include "runtime/parameter_store.hpp"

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

ParameterStore::ParameterStore(std::unique_ptr<Buffer> buffer, const Model& model, const GradientLayout& layout,
                               const std::string& suffix)
    : buffer_(std::move(buffer)) {
  for (size_t i = 0; i < model.parameters().size(); ++i) {
    const Parameter& parameter = model.parameters()[i];
    views_.push_back(
        {.name = parameter.name + suffix, .type = {parameter.shape}, .data = data() + layout.segments[i].offset});
  }
}

void ParameterStore::bind(std::vector<void*>& addresses) const {
  for (const View& view : views_) addresses.push_back(view.data);
}

void ParameterStore::download(const DeviceQueue& queue, std::vector<HostTensor>& tensors) const {
  for (const View& view : views_) {
    queue.download(tensors.emplace_back(HostTensor::zeros(view.name, view.type)).bytes, view.data);
  }
}

bool ParameterStore::upload(const DeviceQueue& queue, std::span<const HostTensor> tensors) const {
  bool complete = true;
  for (const View& view : views_) {
    if (const HostTensor* tensor = find_tensor(tensors, view.name, view.type)) {
      queue.upload(view.data, tensor->bytes);
    } else {
      queue.stream().zero(view.data, view.type.bytes());
      complete = false;
    }
  }
  return complete;
}

}  // namespace lockstep
