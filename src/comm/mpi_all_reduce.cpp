#include "comm/mpi_all_reduce.hpp"

#include <algorithm>
#include <array>

namespace lockstep {
namespace {

// A chunk should stay in the cache, but each message must be long enough to be worth its latency.
constexpr size_t chunk_bytes = size_t{1} << 20;
constexpr size_t least_part_bytes = size_t{1} << 16;

std::span<std::byte> part_of(std::span<std::byte> chunk, int member, int members) {
  const Slice part = part_of(Slice{.bytes = chunk.size()}, member, members);
  return chunk.subspan(part.offset, part.bytes);
}

template <typename Value>
Value* as(std::byte* bytes) {
  return reinterpret_cast<Value*>(bytes);
}

}  // namespace

MpiAllReduce::MpiAllReduce(MpiGroup group, bool f32_as_bf16, std::function<void()> on_progress)
    : group_(std::move(group)),
      f32_as_bf16_(f32_as_bf16),
      on_progress_(std::move(on_progress)),
      part_bytes_(round_up(std::max(chunk_bytes / group_.size(), least_part_bytes), size_t{4096})),
      inbox_(part_bytes_ * group_.size()),
      narrowed_(f32_as_bf16 ? inbox_.size() / sizeof(float) : 0),
      terms_(group_.size()),
      outgoing_(group_.size()),
      incoming_(group_.size()) {}

void MpiAllReduce::all_reduce(std::span<std::byte> values, DType dtype, bool may_narrow) {
  for (size_t done = 0; done < values.size(); done += inbox_.size()) {
    const std::span<std::byte> chunk = values.subspan(done, std::min(inbox_.size(), values.size() - done));
    if (f32_as_bf16_ && may_narrow && dtype == DType::f32) {
      reduce_chunk_as_bf16(chunk);
    } else {
      reduce_chunk(chunk, dtype);
    }
    on_progress_();
  }
}

void MpiAllReduce::reduce_chunk(std::span<std::byte> chunk, DType dtype) {
  const std::span<std::byte> mine = collect_terms(chunk);
  add_up(terms_, std::array{mine.data()}, {.bytes = mine.size()}, dtype);
  send_sums(chunk);
}

void MpiAllReduce::reduce_chunk_as_bf16(std::span<std::byte> chunk) {
  const std::span values(as<float>(chunk.data()), chunk.size() / sizeof(float));
  narrow_to_bf16(values, narrowed_.data());
  const std::span<std::byte> wire = std::as_writable_bytes(std::span(narrowed_).first(values.size()));
  const std::span<std::byte> mine = collect_terms(wire);

  constexpr size_t block = 1024;
  std::array<float, block> sum{};
  std::array<float, block> term{};
  const std::array both{reinterpret_cast<std::byte*>(sum.data()), reinterpret_cast<std::byte*>(term.data())};
  for (size_t done = 0, total = mine.size() / sizeof(uint16_t); done < total; done += block) {
    const size_t count = std::min(block, total - done);
    widen_from_bf16(as<uint16_t>(terms_.front()) + done, {sum.data(), count});
    for (std::byte* next : std::span(terms_).subspan(1)) {
      widen_from_bf16(as<uint16_t>(next) + done, {term.data(), count});
      add_up(both, std::span(both).first(1), {.bytes = count * sizeof(float)}, DType::f32);
    }
    narrow_to_bf16({sum.data(), count}, as<uint16_t>(mine.data()) + done);
  }

  // This member too takes the rounded sum, so that all hold the same bits.
  send_sums(wire);
  widen_from_bf16(narrowed_.data(), values);
}

std::span<std::byte> MpiAllReduce::collect_terms(std::span<std::byte> chunk) {
  const std::span<std::byte> mine = part_of(chunk, group_.rank(), group_.size());
  outgoing_.clear();
  incoming_.clear();
  for (int peer = 0; peer < group_.size(); ++peer) {
    terms_[peer] = peer == group_.rank() ? mine.data() : inbox_.data() + peer * part_bytes_;
    if (peer == group_.rank()) continue;
    outgoing_.push_back({.peer = peer, .bytes = part_of(chunk, peer, group_.size())});
    incoming_.push_back({.peer = peer, .bytes = {terms_[peer], mine.size()}});
  }
  group_.trade(outgoing_, incoming_);
  return mine;
}

void MpiAllReduce::send_sums(std::span<std::byte> chunk) {
  // The sums come back into the places from which the terms were sent.
  std::swap(outgoing_, incoming_);
  for (Parcel& parcel : outgoing_) parcel.bytes = part_of(chunk, group_.rank(), group_.size());
  group_.trade(outgoing_, incoming_);
}

}  // namespace lockstep
