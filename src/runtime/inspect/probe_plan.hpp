#pragma once

#include <span>
#include <string>
#include <vector>

#include "lockstep/device/backend.hpp"
#include "lockstep/model/model.hpp"
#include "runtime/plan/compiled_pass.hpp"
#include "runtime/plan/replica.hpp"

namespace lockstep {

/// Where a probe leaves the statistics of one activation's input or, last of all, of the model's output.
struct ProbeTable {
  std::string layer;
  std::string type;
  size_t offset = 0;
  int64_t units = 0;
};

/// The same at every batch size.
struct ProbeLayout {
  std::vector<ProbeTable> tables;
  size_t bytes = 0;
};

ProbeLayout lay_out_probe(const Model& model);

/// What a probe takes of samples of uneven length: all their tokens, but only their first targets, since the scores
/// of all would fill the memory.
std::vector<SampleLength> probed_lengths(std::span<const SampleLength> samples);
/// Of this rank's passes, in their order.
std::vector<PassSize> probe_sizes(const Replica& replica);

struct CompiledProbe {
  CompiledPass pass;            ///< It writes each table.
  std::vector<int64_t> values;  ///< For each table, how many each of its units takes.
};

CompiledProbe compile_probe(const Model& model, const PassSize& size, Backend& backend);

}  // namespace lockstep
