// NCCL: all-reduce, reduce and broadcast. Each rank sends all its values to all others, behind a description of its
// call.

#include <fmt/format.h>

#include <array>
#include <cstring>

#include "libraries/nccl.hpp"

using namespace lockstep::standin;

namespace {

enum class Kind : uint32_t { all_reduce, reduce, broadcast };

const char* name_of(Kind kind) { return std::array{"all_reduce", "reduce", "broadcast"}.at(static_cast<size_t>(kind)); }

/// What all ranks must agree on. A graph repeats the number that its call had when it was captured, so graphs from
/// different captures differ here even if they sum the same buffers.
struct Call {
  uint64_t number;
  uint64_t count;
  ncclDataType_t type;
  uint32_t captured;
  Kind kind;
  int root;

  bool operator==(const Call&) const = default;
};

std::string describe(const Call& call) {
  return fmt::format("call {} ({}, {} values of type {}, {} with root {})", call.number,
                     call.captured != 0 ? "from a graph" : "direct", call.count, static_cast<int>(call.type),
                     name_of(call.kind), call.root);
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
  require_modelled(type == ncclBfloat16, "a collective of this type");
  return {"bf16", 2, sum<__nv_bfloat16, float>};
}

struct CollectiveWork {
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
    if (source != nullptr) std::memcpy(message.data() + sizeof call, source, bytes());
    communicator->peers->send(std::move(message));
    if (target != nullptr) std::memset(target, poison, bytes());
    started = true;
    never_ends = !communicator->start_work(gpu->settings);
  }

  void finish(const std::vector<Message>& messages) const {
    for (size_t rank = 0; rank < messages.size(); ++rank) {
      const auto theirs = read<Call>(messages[rank], 0);
      if (theirs == call) continue;
      fault(fmt::format("the ranks are not in the same collective: this one is in {}, and rank {} in {}",
                        describe(call), rank, describe(theirs)));
    }
    const ElementType type = element_type(call.type);
    ++gpu->report[fmt::format("{}_{}s", type.name, name_of(call.kind))];
    if (target == nullptr) return;
    if (call.kind != Kind::broadcast) return type.sum(messages, call.count, target);
    std::memcpy(target, messages[call.root].data() + sizeof call, bytes());
  }

  size_t bytes() const { return call.count * element_type(call.type).bytes; }

  Gpu* gpu;
  std::shared_ptr<Communicator> communicator;
  std::shared_ptr<void> graph_token;
  Call call;
  const void* source;  ///< Null on a rank that gives nothing, and likewise the target.
  void* target;
  bool started = false;
  bool never_ends = false;
};

ncclResult_t start_collective(Call call, const void* source, void* target, ncclComm_t handle, cudaStream_t stream) {
  const LockedGpu gpu;
  const std::shared_ptr communicator = gpu->handles.find<Communicator>(handle);
  if (const ncclResult_t result = communicator->require_ready()) return result;
  if (call.root < 0 || call.root >= communicator->ranks) return refuse(ncclInvalidArgument, "the root is out of range");
  if (call.count == 0) return ncclSuccess;

  const size_t element_bytes = element_type(call.type).bytes;
  const size_t bytes = call.count * element_bytes;
  const bool is_root = communicator->rank == call.root;
  const bool gives = is_root || call.kind != Kind::broadcast;
  const bool takes = is_root || call.kind != Kind::reduce;
  if (gives) gpu->memory.require_on_device(source, bytes, element_bytes, "a collective's source");
  if (takes) gpu->memory.require_on_device(target, bytes, element_bytes, "a collective's target");
  if (gives && takes && source != target && overlap(source, bytes, target, bytes)) {
    fault("a collective's buffers overlap in part");
  }

  // NCCL's ncclLaunchOneRank: a plain copy, or in place nothing at all.
  if (communicator->ranks == 1) {
    if (source == target) return ncclSuccess;
    const cudaError_t status = gpu->submit(stream, at_once("a copy", [=] { std::memcpy(target, source, bytes); }));
    return status == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
  }

  const bool captured = gpu->stream(stream).end.in_capture();
  call.number = ++communicator->calls;
  call.captured = captured ? 1U : 0U;
  const CollectiveWork work{.gpu = &*gpu,
                            .communicator = communicator,
                            .graph_token = captured ? communicator->graph_token : nullptr,
                            .call = call,
                            .source = gives ? source : nullptr,
                            .target = takes ? target : nullptr};
  return launch_or_add_to_group(*gpu, handle, stream, {.name = "a collective", .attempt = work});
}

}  // namespace

ncclResult_t ncclAllReduce(const void* source, void* target, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t handle, cudaStream_t stream) {
  require_modelled(op == ncclSum, "a reduction other than the sum");
  return start_collective({.count = count, .type = type, .kind = Kind::all_reduce}, source, target, handle, stream);
}

ncclResult_t ncclReduce(const void* source, void* target, size_t count, ncclDataType_t type, ncclRedOp_t op, int root,
                        ncclComm_t handle, cudaStream_t stream) {
  require_modelled(op == ncclSum, "a reduction other than the sum");
  return start_collective({.count = count, .type = type, .kind = Kind::reduce, .root = root}, source, target, handle,
                          stream);
}

ncclResult_t ncclBroadcast(const void* source, void* target, size_t count, ncclDataType_t type, int root,
                           ncclComm_t handle, cudaStream_t stream) {
  return start_collective({.count = count, .type = type, .kind = Kind::broadcast, .root = root}, source, target, handle,
                          stream);
}
