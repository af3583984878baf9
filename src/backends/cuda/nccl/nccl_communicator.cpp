#include "backends/cuda/nccl/nccl_communicator.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <optional>
#include <utility>

#include "backends/cuda/common/bf16.hpp"
#include "backends/cuda/memory.hpp"
#include "backends/cuda/nccl/nccl.hpp"
#include "backends/cuda/stream.hpp"

namespace lockstep::cuda {
namespace {

// The watchdog can name the rank at fault, so it gets the first word.
constexpr double watchdog_head_start_s = 3;
constexpr size_t detour_bytes = size_t{4} << 20;

ncclDataType_t nccl_type(DType dtype) {
  if (dtype == DType::f32) return ncclFloat32;
  if (dtype == DType::f64) return ncclFloat64;
  expect(dtype == DType::i64, "only f32, f64 and i64 values are all-reduced");
  return ncclInt64;
}

size_t bytes_of(ncclDataType_t type) {
  if (type == ncclBfloat16) return 2;
  return type == ncclFloat32 ? 4 : 8;
}

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(World& world, const CommunicatorOptions& options)
      : world_(world), deadline_s_(options.timeout_s + watchdog_head_start_s) {
    if (world.size() == 1 && std::getenv("LOCKSTEP_FORCE_NCCL") == nullptr) return;
    bf16_ = options.bf16_gradients;
    if (world.size() == 1) detour_ = allocate_on_device(detour_bytes);
    nccl_.emplace(world, deadline_s_);
    connect();
  }

  std::unique_ptr<Buffer> allocate(size_t bytes) override {
    if (!bf16_) return allocate_on_device(bytes);
    const size_t wide_bytes = round_up(bytes, buffer_alignment);
    auto buffer = allocate_on_device(wide_bytes + (wide_bytes / 2));
    // Earlier buffers that lay here have been freed.
    narrow_copies_.erase(narrow_copies_.lower_bound(buffer->data()),
                         narrow_copies_.lower_bound(buffer->data() + wide_bytes));
    narrow_copies_[buffer->data()] = buffer->data() + wide_bytes;
    return buffer;
  }

  void start_all_reduce(Stream& stream, const Reduction& reduction) override {
    if (!nccl_ || reduction.count == 0) return;
    stream.record(ready_);
    stream_.wait(ready_);
    if (bf16_ && reduction.may_narrow && reduction.dtype == DType::f32) {
      all_reduce_as_bf16(reduction);
    } else {
      sum(reduction.data, reduction.count, nccl_type(reduction.dtype), reduction.name);
    }
    unjoined_ = true;
  }

  void join(Stream& stream) override {
    // During a capture, only an all-reduce brings this stream into it, and waiting for one outside it is an error.
    if (!std::exchange(unjoined_, false)) return;
    stream_.record(done_);
    stream.wait(done_);
  }

  void wait(const Event& event) override {
    const std::string_view purpose = nccl_ ? "the all-reduce on the GPUs" : "the work on the GPU";
    const Waiting waiting(world_, purpose);
    const auto has_passed = [&] {
      // In this order, since a collective that has failed lets its event pass.
      const bool passed = event.has_passed();
      if (nccl_) nccl_->check_health(purpose);
      return passed;
    };
    if (poll_until(has_passed, deadline_s_)) return;
    world_.abort(Error(ExitCode::rank_lost, fmt::format("{} has not finished after {:g} s\n"
                                                        "  Check the GPUs and their links with nvidia-smi, or raise "
                                                        "\"distributed.timeout_s\".",
                                                        purpose, deadline_s_)));
  }

 private:
  // NCCL opens links and takes memory when a collective first needs them. Some of that can come before the plan.
  void connect() {
    const std::unique_ptr<Buffer> value = allocate_on_device(sizeof(double));
    sum(value->data(), 1, ncclFloat64, "the first all-reduce");
    stream_.record(done_);
    wait(done_);
  }

  void sum(void* data, size_t count, ncclDataType_t type, std::string_view purpose) {
    if (detour_) pass_through_nccl(static_cast<std::byte*>(data), count * bytes_of(type), purpose);
    nccl_->all_reduce(data, count, type, stream_.handle(), purpose);
  }

  // On one rank, NCCL's all-reduce returns before its planner, and in place it makes no CUDA call. A send to oneself
  // is planned, launched and captured as a collective of many ranks is. The values are erased first, so they are lost
  // unless NCCL's kernel brings them back.
  void pass_through_nccl(std::byte* data, size_t bytes, std::string_view purpose) {
    for (size_t done = 0; done < bytes; done += detour_bytes) {
      const size_t piece = std::min(detour_bytes, bytes - done);
      stream_.copy(detour_->data(), data + done, piece);
      stream_.zero(data + done, piece);
      nccl_->send_to_self(data + done, detour_->data(), piece, stream_.handle(), purpose);
    }
  }

  void all_reduce_as_bf16(const Reduction& reduction) {
    const auto after = narrow_copies_.upper_bound(static_cast<std::byte*>(reduction.data));
    expect(after != narrow_copies_.begin(), "all-reduced values lie in the communicator's memory");
    const auto [wide_start, narrow_start] = *std::prev(after);
    void* const narrow = narrow_start + ((static_cast<std::byte*>(reduction.data) - wide_start) / 2);

    auto* const values = static_cast<float*>(reduction.data);
    const auto count = static_cast<int64_t>(reduction.count);
    narrow_to_bf16(stream_.handle(), values, narrow, count);
    sum(narrow, reduction.count, ncclBfloat16, reduction.name);
    widen_from_bf16(stream_.handle(), narrow, values, count);
  }

  World& world_;
  double deadline_s_;
  bool bf16_ = false;
  /// With bf16, a buffer's values are followed by room for their copy. From the start of the one to that of the other.
  std::map<std::byte*, std::byte*> narrow_copies_;
  /// An all-reduce needs few of the GPU's cores, but should not queue for them behind the backward pass.
  CudaStream stream_{Priority::high};
  CudaEvent ready_;
  CudaEvent done_;
  bool unjoined_ = false;
  std::unique_ptr<Buffer> detour_;  ///< Only when a single rank is made to use NCCL.
  std::optional<Nccl> nccl_;
};

}  // namespace

std::unique_ptr<Communicator> make_nccl_communicator(World& world, const CommunicatorOptions& options) {
  return std::make_unique<NcclCommunicator>(world, options);
}

}  // namespace lockstep::cuda
