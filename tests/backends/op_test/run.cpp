#include "backends/op_test/run.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <map>
#include <stdexcept>
#include <thread>
#include <utility>

#include "lockstep/compile/compile.hpp"

namespace lockstep::test {
namespace {

constexpr size_t guard_bytes = 256;
constexpr int poison = 0xFF;  // A NaN as a float and as a double.

// Device memory with its guard, and the staging memory through which the host sees both.
struct GuardedBuffer {
  std::string name;
  size_t bytes;
  std::unique_ptr<Buffer> device;
  std::unique_ptr<Buffer> staging;

  bool guard_is_intact() const {
    return std::ranges::all_of(std::span(staging->data() + bytes, guard_bytes),
                               [](std::byte byte) { return byte == std::byte{poison}; });
  }
};

class Runner {
 public:
  explicit Runner(Backend& backend) : backend_(backend), stream_(backend.make_stream()) {}

  // `content` is empty or has `bytes` bytes.
  const GuardedBuffer& add_buffer(std::string name, size_t bytes, std::span<const std::byte> content = {}) {
    const size_t total = bytes + guard_bytes;
    const GuardedBuffer& buffer = buffers_.emplace_back(
        GuardedBuffer{std::move(name), bytes, backend_.allocate(total), backend_.allocate_staging(total)});
    std::memset(buffer.staging->data(), poison, total);
    std::ranges::copy(content, buffer.staging->data());
    stream_->copy(buffer.device->data(), buffer.staging->data(), total);
    return buffer;
  }

  void bind(size_t binding, const GuardedBuffer& buffer) { addresses_[{binding, 0}] = buffer.device->data(); }

  void queue(const Launch& launch) {
    KernelArguments arguments;
    for (const Location& input : launch.inputs) arguments.inputs.push_back(addresses_.at(key_of(input)));
    for (size_t index = 0; index < launch.outputs.size(); ++index) {
      const Key key = key_of(launch.outputs[index]);
      const bool in_place = std::ranges::count(launch.inputs, key, key_of) > 0;
      if (launch.outputs[index].binding == Location::scratch && !in_place) {
        const std::string name = fmt::format("output {} of {}", index, launch.kind);
        // An output past the results is a copy of the first.
        const size_t bytes = stored_bytes(launch.results[index < launch.results.size() ? index : 0].type,
                                          launch.kernel.output_precision(index));
        addresses_[key] = add_buffer(name, bytes).device->data();
      }
      arguments.outputs.push_back(addresses_.at(key));
    }
    arguments.workspace = add_buffer("the workspace of " + launch.kind, launch.kernel.workspace_bytes).device->data();
    launch.kernel.launch(*stream_, arguments);
  }

  // Brings every buffer back to its staging memory.
  void finish() {
    for (const GuardedBuffer& buffer : buffers_) {
      stream_->copy(buffer.staging->data(), buffer.device->data(), buffer.bytes + guard_bytes);
    }
    wait_for_stream();
    for (const GuardedBuffer& buffer : buffers_) {
      if (!buffer.guard_is_intact()) throw std::runtime_error("a kernel wrote past the end of " + buffer.name);
    }
  }

 private:
  using Key = std::pair<size_t, size_t>;
  static Key key_of(const Location& location) { return {location.binding, location.offset}; }

  void wait_for_stream() {
    const std::unique_ptr<Event> done = backend_.make_event();
    stream_->record(*done);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
    while (!done->has_passed()) {
      if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("the stream did not finish");
      std::this_thread::yield();
    }
  }

  Backend& backend_;
  std::deque<GuardedBuffer> buffers_;
  std::map<Key, void*> addresses_;
  std::unique_ptr<Stream> stream_;
};

bool holds(std::span<const ValueId> values, ValueId value) { return std::ranges::count(values, value) > 0; }

}  // namespace

std::vector<HostTensor> run(Backend& backend, const Program& program) {
  std::vector<ValueId> bound = program.inputs;
  for (const ValueId result : program.results) {
    if (!holds(bound, result)) bound.push_back(result);
  }
  CompileOptions options{.fuse = program.fuse};
  for (const auto& [result, sum] : program.sums_so_far) options.accumulated.push_back(result);
  const Plan plan = compile(program.graph, bound, backend, options);

  Runner runner(backend);
  std::map<ValueId, const std::byte*> staged;
  for (size_t binding = 0; binding < bound.size(); ++binding) {
    const TensorType& type = program.graph.values()[bound[binding]].type;
    std::span<const std::byte> so_far;
    if (program.sums_so_far.contains(bound[binding])) so_far = program.sums_so_far.at(bound[binding]).bytes;
    const GuardedBuffer& buffer =
        binding < program.data.size()
            ? runner.add_buffer(fmt::format("input {}", binding), program.data[binding].bytes.size(),
                                program.data[binding].bytes)
            : runner.add_buffer("a result of " + to_string(type), type.bytes(), so_far);
    runner.bind(binding, buffer);
    staged[bound[binding]] = buffer.staging->data();
  }
  for (const Launch& launch : plan.launches) runner.queue(launch);
  runner.finish();

  for (size_t index = 0; index < program.inputs.size(); ++index) {
    const std::vector<std::byte>& before = program.data[index].bytes;
    const bool changed = !std::equal(before.begin(), before.end(), staged[program.inputs[index]]);
    if (changed && !holds(program.results, program.inputs[index])) {
      throw std::runtime_error(fmt::format("a kernel changed input {}", index));
    }
  }
  std::vector<HostTensor> results;
  for (const ValueId result : program.results) {
    const TensorType& type = program.graph.values()[result].type;
    results.push_back({.type = type, .bytes = {staged[result], staged[result] + type.bytes()}});
  }
  return results;
}

}  // namespace lockstep::test
