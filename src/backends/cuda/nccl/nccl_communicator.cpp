#include "backends/cuda/nccl/nccl_communicator.hpp"

#include <algorithm>
#include <cstdlib>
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

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(World& world, const CommunicatorOptions& options)
      : world_(world), deadline_s_(options.timeout_s + watchdog_head_start_s) {
    if (world.size() == 1 && std::getenv("LOCKSTEP_FORCE_NCCL") == nullptr) return;
    bf16_ = options.bf16_gradients;
    if (world.size() == 1) detour_ = allocate_on_device(detour_bytes);
    nccl_.emplace(world, NcclScope::job, deadline_s_);
    if (world.host_count() > 1) within_host_.emplace(world, NcclScope::host, deadline_s_);
    connect();
  }

  std::unique_ptr<Buffer> allocate(size_t bytes) override { return allocate_on_device(bytes); }

  void start_all_reduce(Stream& stream, const Collective& collective) override {
    if (!nccl_ || collective.count == 0) return;
    fork_from(stream);
    const auto [data, type] = narrow_if_allowed(collective);
    sum(data, collective.count, type, collective.name);
    if (type == ncclBfloat16) widen(collective, {.count = collective.count});
  }

  void start_reduce_scatter(Stream& stream, const Collective& collective) override {
    // NCCL's all-reduce already sums within hosts and between them by the best route, however unequal the hosts are.
    if (world_.size() == 1 || world_.host_count() > 1) return start_all_reduce(stream, collective);
    if (collective.count == 0) return;
    fork_from(stream);
    const auto [data, type] = narrow_if_allowed(collective);
    nccl_->reduce_scatter(data, collective.shards, type, stream_.handle(), collective.name);
    if (type == ncclBfloat16) widen(collective, collective.shards.at(world_.rank()));
  }

  void all_gather(Stream& stream, const Collective& collective, const ShardReader& read) override {
    if (world_.host_size() > 1) {
      fork_from(stream);
      (within_host_ ? within_host_ : nccl_)
          ->all_gather(collective.data, collective.shards, nccl_type(collective.dtype), stream_.handle(),
                       collective.name);
    }
    join(stream);
    const int me = world_.host_rank();
    for (size_t index = 0; index < collective.shards.size(); ++index) {
      const auto [owner, first, count] = collective.shards[index];
      if (owner == me || count == 0) continue;
      read(index, static_cast<std::byte*>(collective.data) + (first * size_of(collective.dtype)));
    }
  }

  void join(Stream& stream) override {
    // During a capture, only a collective brings this stream into it, and waiting for one outside it is an error.
    if (!std::exchange(unjoined_, false)) return;
    stream_.record(done_);
    stream.wait(done_);
  }

  void flag_if_cut_short(Stream& stream, double* flag) override {
    expect(within_host_.has_value(), "only a job on several hosts can lose one");
    fork_from(stream);
    stream_.copy(flag, nccl_->severed_flag(), sizeof *flag);
    // Each rank holds only its shard of the optimizer's state, so all of a host must apply a step, or none.
    within_host_->all_reduce(flag, 1, ncclFloat64, stream_.handle(), "the all-reduce within the host");
    join(stream);
  }

  void wait(const Event& event) override {
    const std::string_view purpose = nccl_ ? "the all-reduce on the GPUs" : "the work on the GPU";
    const Waiting waiting(world_, purpose);
    const auto has_passed = [&] {
      // In this order, since a collective that has failed lets its event pass.
      const bool passed = event.has_passed();
      if (nccl_) nccl_->check_health(purpose);
      if (within_host_) within_host_->check_health(purpose);
      return passed;
    };
    // After a loss the deadline starts again, since each of NCCL's kernels takes a while to notice the abort.
    for (bool had_lost_peers = world_.has_lost_peers(); !poll_until(has_passed, deadline_s_); had_lost_peers = true) {
      const Error error(ExitCode::rank_lost,
                        fmt::format("{} has not finished after {:g} s\n  Check the GPUs and their links with "
                                    "nvidia-smi, or raise \"distributed.timeout_s\".",
                                    purpose, deadline_s_));
      if (had_lost_peers) world_.abort(error);
      world_.report_broken_link(error);
    }
  }

 private:
  // NCCL opens links and takes memory when a collective first needs them. Some of that can come before the plan.
  void connect() {
    const std::unique_ptr<Buffer> value = allocate_on_device(sizeof(double));
    sum(value->data(), 1, ncclFloat64, "the first all-reduce");
    if (within_host_) within_host_->all_reduce(value->data(), 1, ncclFloat64, stream_.handle(), "the first all-reduce");
    stream_.record(done_);
    wait(done_);
  }

  void fork_from(Stream& stream) {
    stream.record(ready_);
    stream_.wait(ready_);
    unjoined_ = true;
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

  // Returns the values that are to travel, and their type.
  std::pair<void*, ncclDataType_t> narrow_if_allowed(const Collective& collective) {
    if (!bf16_ || !collective.may_narrow || collective.dtype != DType::f32) {
      return {collective.data, nccl_type(collective.dtype)};
    }
    expect(collective.narrowed != nullptr, "values that travel as bf16 come with room for that");
    narrow_to_bf16(stream_.handle(), static_cast<float*>(collective.data), collective.narrowed,
                   static_cast<int64_t>(collective.count));
    return {collective.narrowed, ncclBfloat16};
  }

  void widen(const Collective& collective, const OwnedRange& range) {
    if (range.count == 0) return;
    widen_from_bf16(stream_.handle(),
                    static_cast<std::byte*>(collective.narrowed) + (range.first * bytes_of(ncclBfloat16)),
                    static_cast<float*>(collective.data) + range.first, static_cast<int64_t>(range.count));
  }

  World& world_;
  double deadline_s_;
  bool bf16_ = false;
  /// An all-reduce needs few of the GPU's cores, but should not queue for them behind the backward pass.
  CudaStream stream_{Priority::high};
  CudaEvent ready_;
  CudaEvent done_;
  bool unjoined_ = false;
  std::unique_ptr<Buffer> detour_;  ///< Only when a single rank is made to use NCCL.
  std::optional<Nccl> nccl_;
  std::optional<Nccl> within_host_;  ///< Only in a job on several hosts.
};

}  // namespace

std::unique_ptr<Communicator> make_nccl_communicator(World& world, const CommunicatorOptions& options) {
  return std::make_unique<NcclCommunicator>(world, options);
}

}  // namespace lockstep::cuda
