#pragma once

#include <vector>

#include "lockstep/runtime/workload.hpp"
#include "runtime/plan/flat_layout.hpp"

namespace lockstep {

/// Which elements each of a host's ranks updates: by dense bucket, and then by rank. A bucket's shards follow each
/// other and fill it. They may differ in size, or be empty. None ends within a tensor that its optimizer needs whole.
using ShardTable = std::vector<std::vector<ops::Segment>>;

ShardTable cut_shards(const Model& model, const FlatLayout& flat, const Workload& workload, int ranks);

/// One of `ranks` nearly equal parts of `whole`. Parts are aligned as tensors are, so some may be empty.
ops::Segment even_shard(const ops::Segment& whole, int rank, int ranks);

}  // namespace lockstep
