#include "runtime/exchange/shards.hpp"

#include "lockstep/device/stream.hpp"

namespace lockstep {

ShardTable cut_shards(const Model& /*model*/, const FlatLayout& flat, const Workload& /*workload*/, int ranks) {
  ShardTable table;
  for (const Bucket& bucket : flat.buckets) {
    if (bucket.slice.offset >= flat.dense_end) break;
    std::vector<ops::Segment>& shards = table.emplace_back();
    for (int rank = 0; rank < ranks; ++rank) shards.push_back(even_shard(bucket.slice, rank, ranks));
  }
  return table;
}

ops::Segment even_shard(const ops::Segment& whole, int rank, int ranks) {
  constexpr int64_t unit = buffer_alignment / sizeof(float);
  const auto start = [&](int64_t part) { return whole.size / unit * part / ranks * unit; };
  return {.offset = whole.offset + start(rank), .size = start(rank + 1) - start(rank)};
}

}  // namespace lockstep
