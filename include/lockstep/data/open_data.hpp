#pragma once

// From the config's `data` section to datasets.

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "lockstep/core/config.hpp"
#include "lockstep/data/dataset.hpp"

namespace lockstep {

struct SourceRequest {
  uint64_t seed = 0;
  TargetKind targets = TargetKind::classes;
  bool for_eval = false;
};

/// A format with its options filled in. No file is read until it is called.
using SourceOpener = std::function<std::shared_ptr<const SampleSource>(const SourceRequest&)>;

/// Each list has one value for each channel (a sample's first axis), or one for all.
struct Normalization {
  std::vector<double> mean;
  std::vector<double> std;
};

struct DataOptions {
  SourceOpener train;
  SourceOpener eval;   ///< May be empty.
  double holdout = 0;  ///< The share of `train` to evaluate on instead.
  std::optional<Normalization> normalize;
  bool shuffle = true;
};

/// The only keys that hold paths are `inputs` and `labels`, under `train` and `eval`.
DataOptions read_data_options(const Section& data);

struct DataSets {
  Dataset train;
  std::optional<Dataset> eval;  ///< Has the same `spec()` as `train`.
};

/// Reads and checks the files. No dataset is empty. Inputs and target values that are not finite are let through:
/// the guards skip their steps and name them.
DataSets open_data(const DataOptions& options, uint64_t seed, TargetKind targets);

}  // namespace lockstep
