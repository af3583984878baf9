#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "lockstep/checkpoint/checkpoint_store.hpp"
#include "lockstep/comm/options.hpp"
#include "lockstep/core/config.hpp"
#include "lockstep/data/open_data.hpp"
#include "lockstep/guard/options.hpp"
#include "lockstep/model/options.hpp"
#include "lockstep/objective/loss_options.hpp"
#include "lockstep/optimizer/options.hpp"
#include "lockstep/optimizer/schedule.hpp"

namespace lockstep {

/// The config's `train` section.
struct TrainOptions {
  int64_t global_batch = 1;
  std::optional<int64_t> micro_batch;
  std::optional<int64_t> epochs;  ///< Exactly one of these two is there.
  std::optional<int64_t> steps;
  std::optional<double> clip_grad_norm;
  std::optional<int64_t> eval_every;  ///< None for "auto".
  std::optional<int64_t> patience;
  int64_t log_every = 0;
  bool reproducible = false;
  std::optional<int64_t> threads;
  bool cuda_graph = true;
  std::optional<int> full_ranks;  ///< No key: the most ranks that the run has had, if this job has fewer.
};

enum class DeviceChoice { automatic, cuda, cpu, reference };
enum class PrecisionChoice { fp32, tf32, bf16, automatic };

/// A whole config, checked.
struct RunOptions {
  std::string origin;    ///< The file's name, for messages.
  std::string resolved;  ///< As JSON, with defaults and absolute paths.
  /// The same as a tree, to copy sections into files and compare them with files. Code goes by the options below.
  std::shared_ptr<const Json> config;

  uint64_t seed = 0;
  DeviceChoice device = DeviceChoice::automatic;
  PrecisionChoice precision = PrecisionChoice::fp32;
  std::filesystem::path run_dir;
  DataOptions data;
  ModelOptions model;
  LossOptions loss;
  OptimizerOptions optimizer;
  ScheduleOptions schedule;
  TrainOptions train;
  DistributedOptions distributed;
  GuardOptions guards;
  CheckpointOptions checkpoint;

  /// Sets `resolved` and `config`.
  void record(Json tree);
};

/// Refuses a config with mistakes, and lists them all. `fresh` says that a run in its folder is to be moved aside.
RunOptions read_run_options(const Config& config, bool fresh = false);

}  // namespace lockstep
