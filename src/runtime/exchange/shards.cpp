#include "runtime/exchange/shards.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "lockstep/device/stream.hpp"

namespace lockstep {
namespace {

constexpr int64_t shard_alignment = buffer_alignment / sizeof(float);

/// A tensor of a bucket, with the padding after it.
struct CostedTensor {
  ops::Segment elements{};
  double cost = 0;  ///< Of its update, where that of one element on its own is 1.
  bool is_indivisible = false;
};

std::vector<CostedTensor> costs_in(const Bucket& bucket, const Model& model, const FlatLayout& flat,
                                   const OptimizerOptions& optimizer) {
  std::vector<CostedTensor> tensors;
  for (const size_t tensor : bucket.parameters) {
    const Parameter& parameter = model.parameters()[flat.summed[tensor]];
    const UpdateUnit unit = optimizer.group_of(parameter).optimizer.unit;
    const int64_t size = round_up(flat.segments[tensor].size, shard_alignment);
    // Products of a matrix with itself take each element once for each row of the shorter side.
    const double each =
        unit == UpdateUnit::matrix ? 1 + (static_cast<double>(std::ranges::min(parameter.shape)) / 4) : 1;
    tensors.push_back({.elements = {.offset = flat.segments[tensor].offset, .size = size},
                       .cost = each * static_cast<double>(size),
                       .is_indivisible = unit != UpdateUnit::element});
  }
  return tensors;
}

double cost_within(std::span<const CostedTensor> tensors, const ops::Segment& range) {
  double sum = 0;
  for (const auto& [elements, cost, is_indivisible] : tensors) {
    sum += cost * static_cast<double>(overlap(elements, range).size) / static_cast<double>(elements.size);
  }
  return sum;
}

/// The offset that may be cut at, and that has most nearly the cost `wanted` before it.
int64_t cut_near(std::span<const CostedTensor> tensors, double wanted) {
  for (const auto& [elements, cost, is_indivisible] : tensors) {
    if (wanted < cost) {
      const int64_t pieces = is_indivisible ? 1 : elements.size / shard_alignment;
      return elements.offset + (std::llround(wanted / cost * static_cast<double>(pieces)) * (elements.size / pieces));
    }
    wanted -= cost;
  }
  return tensors.back().elements.offset + tensors.back().elements.size;
}

// A bucket may hold fewer matrices than there are ranks. So each rank gets as much of it as evens out `loads`, the
// costs of their shards so far.
std::vector<ops::Segment> balanced_shards(const Bucket& bucket, std::span<const CostedTensor> tensors,
                                          std::span<double> loads) {
  const double cost = cost_within(tensors, bucket.slice);
  const double even_load = std::accumulate(loads.begin(), loads.end(), cost) / static_cast<double>(loads.size());
  std::vector<double> room_up_to;
  double room = 0;
  for (const double load : loads) room_up_to.push_back(room += std::max(even_load - load, 0.0));

  std::vector<ops::Segment> shards;
  int64_t begin = bucket.slice.offset;
  for (size_t rank = 0; rank < loads.size(); ++rank) {
    const int64_t end = rank + 1 < loads.size() ? cut_near(tensors, cost * room_up_to[rank] / room)
                                                : bucket.slice.offset + bucket.slice.size;
    shards.push_back({.offset = begin, .size = end - begin});
    loads[rank] += cost_within(tensors, shards.back());
    begin = end;
  }
  return shards;
}

}  // namespace

ShardTable cut_shards(const Model& model, const FlatLayout& flat, const Workload& workload, int ranks) {
  ShardTable table;
  std::vector<double> loads(ranks);
  for (const Bucket& bucket : flat.buckets) {
    if (bucket.slice.offset >= flat.dense_end) break;
    const std::vector<CostedTensor> tensors = costs_in(bucket, model, flat, workload.optimizer);
    if (std::ranges::any_of(tensors, &CostedTensor::is_indivisible)) {
      table.push_back(balanced_shards(bucket, tensors, loads));
      continue;
    }
    std::vector<ops::Segment>& shards = table.emplace_back();
    for (int rank = 0; rank < ranks; ++rank) shards.push_back(even_shard(bucket.slice, rank, ranks));
  }
  return table;
}

ops::Segment even_shard(const ops::Segment& whole, int rank, int ranks) {
  const auto start = [&](int64_t part) { return whole.size / shard_alignment * part / ranks * shard_alignment; };
  return {.offset = whole.offset + start(rank), .size = start(rank + 1) - start(rank)};
}

}  // namespace lockstep
