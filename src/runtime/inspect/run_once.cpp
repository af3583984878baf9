#include "lockstep/runtime/run_once.hpp"

#include <algorithm>

#include "lockstep/compile/compile.hpp"
#include "runtime/plan/memory_needs.hpp"
#include "runtime/step/device_queue.hpp"
#include "runtime/step/program.hpp"

namespace lockstep {

bool run_once(World& world, Device& device, const Graph& graph, std::span<const GraphInput> inputs,
              std::span<const ValueId> results, const ResultReader& read) {
  std::vector<ValueId> bound(inputs.size());
  std::ranges::transform(inputs, bound.begin(), &GraphInput::value);
  bound.insert(bound.end(), results.begin(), results.end());
  const std::vector<TensorType> types = graph.types(bound);
  const Plan plan = compile(graph, bound, *device.backend);

  size_t bytes = plan.scratch_bytes;
  for (const TensorType& type : types) bytes += type.bytes();
  if (bytes > MemoryBudget(1, *device.backend).on_device()) return false;

  std::vector<std::unique_ptr<Buffer>> buffers;
  const auto allocate = [&](size_t size) {
    return buffers.emplace_back(device.backend->allocate(std::max<size_t>(size, 1)))->data();
  };
  std::vector<void*> addresses(types.size());
  std::ranges::transform(types, addresses.begin(), [&](const TensorType& type) { return allocate(type.bytes()); });
  Program program;
  program.add(plan, addresses, allocate(plan.scratch_bytes));

  const DeviceQueue queue(device);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const HostTensor values = inputs[index].read();
    expect(values.type == types[index], "an input's values have its type");
    if (!values.bytes.empty()) queue.upload(addresses[index], values.bytes);
  }
  program.queue(queue.stream(), world);
  queue.finish();
  for (size_t index = 0; index < results.size(); ++index) {
    HostTensor result = HostTensor::zeros("", types[inputs.size() + index]);
    if (!result.bytes.empty()) queue.download(result.bytes, addresses[inputs.size() + index]);
    read(index, result);
  }
  return true;
}

}  // namespace lockstep
