#pragma once

#include "lockstep/data/fields.hpp"
#include "lockstep/observe/curve.hpp"
#include "lockstep/planning/scaling.hpp"
#include "lockstep/runtime/forecast.hpp"
#include "lockstep/setup/environment.hpp"

namespace lockstep {

/// The shape and the FLOPs are one sample's.
struct LayerSummary {
  std::string name;
  std::string type;
  Shape output_shape;
  int64_t parameters = 0;
  bool frozen = false;
  double forward_flops = 0;
  double backward_flops = 0;
};

struct GroupSummary {
  std::string key;  ///< In the config.
  std::string type;
  double lr = 0;
  std::vector<std::string> tensors;  ///< Those that are trained.
  std::string loss;                  ///< Empty unless the config names losses.
  int64_t every = 1;
};

/// What training on a config would do.
struct PlanReport {
  int ranks = 1;
  std::string device;
  std::vector<Field> inputs;
  std::vector<LayerSummary> layers;
  int64_t parameters = 0;
  int64_t trained_parameters = 0;
  double flops_per_step = 0;  ///< Forward and backward, over the global batch.
  /// If samples are of uneven length, their mean. The FLOPs are for that many tokens, and count no padding.
  std::optional<int64_t> usual_tokens;

  int64_t train_samples = 0;
  int64_t eval_samples = 0;
  int64_t global_batch = 0;
  int64_t last_batch = 0;   ///< Of an epoch.
  std::string batch_split;  ///< "global batch 128 = 2 ranks × 64"
  int64_t steps_per_epoch = 0;
  int64_t total_steps = 0;
  std::vector<std::vector<std::vector<int64_t>>> sample_ids;  ///< By step, then by rank.
  Curve schedule;                                             ///< The rate, at some of the steps.
  std::vector<GroupSummary> groups;                           ///< The outer optimizer is the last.

  bool on_host = true;
  Forecast forecast;  ///< On a host, its memory includes the program and the data.

  ScalingModel scaling_model;
  std::vector<ScalingEstimate> scaling;  ///< For 1, 2, 4 and so on, and last for `ranks`.

  /// Whether a rank would fit if it had this host, or its GPU, to itself.
  bool fits_alone() const;
};

struct PlanRequest {
  std::optional<int64_t> ranks;  ///< By default, as many as run this command.
  std::optional<int64_t> steps;  ///< How many to give the samples of.
  bool fresh = false;            ///< As for `train`.

  // For the estimate of scaling.
  std::optional<double> link_gbps;
  std::optional<double> latency_us;
  std::optional<int64_t> ranks_per_host;
  std::optional<double> step_ms;
  std::optional<double> gflops;
};

/// Collective. It makes the checks that `train` starts with and compiles the model, but writes nothing.
PlanReport plan_run(const Environment& environment, const RunOptions& options, const PlanRequest& request);

std::string to_text(const PlanReport& plan);
std::string to_json_line(const PlanReport& plan);

}  // namespace lockstep
