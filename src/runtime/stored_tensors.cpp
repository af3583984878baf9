#include "runtime/stored_tensors.hpp"

#include <algorithm>

namespace lockstep {
namespace {

void check_saved_type(const std::string& name, const TensorType& saved, const TensorType& needed) {
  if (saved == needed) return;
  refuse("the saved tensor {} is {}, but this model needs {}", name, to_string(saved), to_string(needed));
}

bool is_stored_as_it_is(const Parameter& parameter) {
  return parameter.stored_as == StoredAs::itself && parameter.stored_dtype == DType::f32;
}

LazyTensor as_on_device(const Parameter& parameter, const StateDict& weights) {
  const LazyTensor* stored = weights.find(parameter.name);
  if (stored == nullptr && !parameter.persistent) return HostTensor::zeros(parameter.name, {parameter.shape});
  if (stored == nullptr) refuse("the saved weights lack the model's {}", parameter.name);
  check_saved_type(parameter.name, stored->type, parameter.stored_type());
  if (parameter.origin && stored->origin && parameter.origin != stored->origin) {
    fail(ExitCode::storage, "the frozen {} has changed in the run's copy of its initial weights", parameter.name);
  }
  if (is_stored_as_it_is(parameter)) return stored->in(parameter.precision);
  const auto convert = [&parameter, stored] { return from_stored(parameter, stored->load()); };
  return LazyTensor::computed(parameter.name, {parameter.shape}, convert).in(parameter.precision);
}

}  // namespace

const HostTensor* find_tensor(std::span<const HostTensor> tensors, const std::string& name, const TensorType& type) {
  const auto found = std::ranges::find(tensors, name, &HostTensor::name);
  if (found == tensors.end()) return nullptr;
  check_saved_type(name, found->type, type);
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
  } else if (is_stored_as_it_is(parameter)) {
    queue.upload(to, tensor->bytes);
  } else {
    queue.upload(to, from_stored(parameter, *tensor).bytes);
  }
  return tensor != nullptr;
}

LazyTensor view_of(const DeviceQueue& queue, const Parameter& parameter, const std::byte* from) {
  const auto read = [&queue, from](size_t offset, std::span<std::byte> into) { queue.download(into, from + offset); };
  LazyTensor view(parameter.name, {parameter.shape}, parameter.precision, [read] { return read; });
  if (!is_stored_as_it_is(parameter)) {
    const auto convert = [&parameter, view] { return to_stored(parameter, view.load()); };
    view = LazyTensor::computed(parameter.name, parameter.stored_type(), convert).in(parameter.precision);
  }
  view.origin = parameter.origin;
  return view;
}

void upload_weight(const DeviceQueue& queue, const Parameter& parameter, std::byte* to, const StateDict& weights) {
  as_on_device(parameter, weights).for_each_piece([&](std::span<const std::byte> piece) {
    queue.upload(to, piece);
    to += piece.size();
  });
}

void broadcast_to_devices(World& world, const DeviceQueue& queue, const Parameter& parameter, std::byte* to,
                          const StateDict& weights) {
  constexpr size_t piece_bytes = 4 * LazyTensor::piece_bytes;  // Each costs the ranks two meetings.
  LazyTensor::Reader read;
  std::vector<std::byte> piece;
  for (size_t offset = 0; offset < parameter.device_bytes(); offset += piece.size()) {
    piece.resize(std::min(parameter.device_bytes() - offset, piece_bytes));
    world.together("loading the weights", [&] {
      if (!world.is_leader()) return;
      if (offset == 0) read = as_on_device(parameter, weights).open();
      read(offset, piece);
    });
    world.broadcast(piece, "the hand-out of rank 0's weights");
    queue.upload(to + offset, piece);
  }
}

}  // namespace lockstep
