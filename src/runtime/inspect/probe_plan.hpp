#pragma once

#include <string>
#include <vector>

#include "lockstep/device/backend.hpp"
#include "lockstep/model/model.hpp"
#include "runtime/plan/compiled_pass.hpp"

namespace lockstep {

/// Where a probe leaves the statistics of one activation's input or, last of all, of the model's output.
struct ProbeTable {
  std::string layer;
  std::string type;
  size_t offset = 0;
  int64_t units = 0;
  int64_t values_per_sample = 0;  ///< For each unit.
};

/// The same at every batch size.
struct ProbeLayout {
  std::vector<ProbeTable> tables;
  size_t bytes = 0;
};

ProbeLayout lay_out_probe(const Model& model);

/// It writes each table.
CompiledPass compile_probe(const Model& model, int64_t samples, Backend& backend);

}  // namespace lockstep
