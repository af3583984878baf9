#pragma once

#include <filesystem>

#include "lockstep/compile/plan.hpp"
#include "lockstep/device/backend.hpp"
#include "lockstep/model/model.hpp"
#include "lockstep/setup/options.hpp"

namespace lockstep::cuda {

/// The model of a config in `configs/`, whose data need not be on this machine.
struct Shipped {
  explicit Shipped(const std::filesystem::path& name);

  int64_t micro_batch() const { return options.train.micro_batch.value_or(options.train.global_batch); }
  /// One that `accumulates` is for a step's later micro-batches.
  Plan plan(int64_t batch, Pass pass, Backend& backend, bool accumulates = false) const;

  RunOptions options;
  Model model;
};

}  // namespace lockstep::cuda
