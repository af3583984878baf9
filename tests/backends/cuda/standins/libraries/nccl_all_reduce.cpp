// NCCL: the all-reduce. Each rank sends all its values to all others, behind a description of its call.

#include <fmt/format.h>

#include <cstring>

#include "libraries/nccl.hpp"

using namespace lockstep::standin;

namespace {

/// What all ranks must agree on. A graph repeats the number that its call had when it was captured, so graphs from
/// different captures differ here even if they sum the same buffers.
struct Call {
  uint64_t number;
  uint64_t count;
  ncclDataType_t type;
  uint32_t captured;

  bool operator==(const Call&) const = default;
};

std::string describe(const Call& call) {
  return fmt::format("call {} ({}, {} values of type {})", call.number, call.captured != 0 ? "from a graph" : "direct",
                     call.count, static_cast<int>(call.type));
}

template <typename Value>
Value read(const Message& message, size_t offset) {
  Value value;
  std::memcpy(static_cast<void*>(&value), message.data() + offset, sizeof value);
  return value;
}

/// As in a ring, each part of the buffer starts its sum at another rank, and every addition rounds.
template <typename Value, typename Wide = Value>
void sum(const std::vector<Message>& messages, size_t count, void* result) {
  for (size_t i = 0; i < count; ++i) {
    const size_t first = i * messages.size() / count;
    const auto term = [&](size_t hop) {
      return read<Value>(messages[(first + hop) % messages.size()], sizeof(Call) + (i * sizeof(Value)));
    };
    Value total = term(0);
    for (size_t hop = 1; hop < messages.size(); ++hop) total = Value(Wide(total) + Wide(term(hop)));
    static_cast<Value*>(result)[i] = total;
  }
}

struct ElementType {
  const char* name;
  size_t bytes;
  void (*sum)(const std::vector<Message>&, size_t, void*);
};

ElementType element_type(ncclDataType_t type) {
  if (type == ncclFloat32) return {"f32", 4, sum<float>};
  if (type == ncclFloat64) return {"f64", 8, sum<double>};
  if (type == ncclInt64) return {"i64", 8, sum<uint64_t>};  // It wraps in silence.
  require_modelled(type == ncclBfloat16, "an all-reduce of this type");
  return {"bf16", 2, sum<__nv_bfloat16, float>};
}

struct AllReduce {
  bool operator()() {
    if (communicator->aborted) return true;
    if (!started) {
      if (!communicator->peers->busy()) start();
      return false;  // Other streams get a turn while it is under way.
    }
    if (never_ends) return false;
    const auto messages = communicator->peers->receive();
    if (messages) finish(*messages);
    return messages.has_value();
  }

  void start() {
    Message message(sizeof call + bytes());
    std::memcpy(message.data(), &call, sizeof call);
    std::memcpy(message.data() + sizeof call, source, bytes());
    communicator->peers->send(std::move(message));
    std::memset(target, poison, bytes());
    started = true;
    never_ends = !communicator->start_work(gpu->settings);
  }

  void finish(const std::vector<Message>& messages) const {
    for (size_t rank = 0; rank < messages.size(); ++rank) {
      const auto theirs = read<Call>(messages[rank], 0);
      if (theirs == call) continue;
      fault(fmt::format("the ranks are not in the same all-reduce: this one is in {}, and rank {} in {}",
                        describe(call), rank, describe(theirs)));
    }
    const ElementType type = element_type(call.type);
    type.sum(messages, call.count, target);
    ++gpu->report[fmt::format("{}_all_reduces", type.name)];
  }

  size_t bytes() const { return call.count * element_type(call.type).bytes; }

  Gpu* gpu;
  std::shared_ptr<Communicator> communicator;
  std::shared_ptr<void> graph_token;
  Call call;
  const void* source;
  void* target;
  bool started = false;
  bool never_ends = false;
};

}  // namespace

ncclResult_t ncclAllReduce(const void* source, void* target, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t handle, cudaStream_t stream) {
  require_modelled(op == ncclSum, "a reduction other than the sum");
  const LockedGpu gpu;
  const std::shared_ptr communicator = gpu->handles.find<Communicator>(handle);
  if (const ncclResult_t result = communicator->require_ready()) return result;
  if (count == 0) return ncclSuccess;

  const size_t element_bytes = element_type(type).bytes;
  const size_t bytes = count * element_bytes;
  gpu->memory.require_on_device(source, bytes, element_bytes, "an all-reduce's source");
  gpu->memory.require_on_device(target, bytes, element_bytes, "an all-reduce's target");
  if (source != target && overlap(source, bytes, target, bytes)) fault("an all-reduce's buffers overlap in part");

  // NCCL's ncclLaunchOneRank: a plain copy, or in place nothing at all.
  if (communicator->ranks == 1) {
    if (source == target) return ncclSuccess;
    const cudaError_t status = gpu->submit(stream, at_once("a copy", [=] { std::memcpy(target, source, bytes); }));
    return status == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
  }

  const bool captured = gpu->stream(stream).end.in_capture();
  const AllReduce work{.gpu = &*gpu,
                       .communicator = communicator,
                       .graph_token = captured ? communicator->graph_token : nullptr,
                       .call = {++communicator->calls, count, type, captured ? 1U : 0U},
                       .source = source,
                       .target = target};
  return communicator->launch(*gpu, stream, {.name = "an all-reduce", .attempt = work});
}
