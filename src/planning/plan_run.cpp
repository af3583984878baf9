#include <algorithm>
#include <fstream>
#include <map>

#include "lockstep/core/text.hpp"
#include "lockstep/planning/plan.hpp"
#include "lockstep/setup/batch_norms.hpp"
#include "lockstep/setup/preprocessing.hpp"
#include "lockstep/setup/summaries.hpp"
#include "lockstep/setup/usual_pass.hpp"
#include "lockstep/setup/warnings.hpp"
#include "lockstep/system/machine.hpp"
#include "planning/start_checks.hpp"

namespace lockstep {
namespace {

constexpr int64_t rank_limit = 1 << 16;
constexpr int64_t most_listed_samples = 1 << 24;

// What a rank's process takes beyond this one, which has run no kernel and written no log; and what Open MPI adds to
// that, if this one has not started it. Both are measured.
constexpr size_t running_bytes = 1 << 20;
constexpr size_t mpi_bytes = 8 << 20;

std::vector<LayerSummary> summarise_layers(const RunSetup& setup) {
  std::vector<LayerSummary> layers;
  std::map<std::string, size_t> places;
  for (const LayerInfo& layer : setup.model.layers()) {
    if (places.emplace(layer.name, layers.size()).second) layers.push_back({.name = layer.name, .type = layer.type});
  }
  for (const Parameter& parameter : setup.model.parameters()) {
    if (!parameter.learnable) continue;
    LayerSummary& layer = layers[places.at(parameter.layer)];
    layer.frozen = parameter.role == Role::frozen && (layer.frozen || layer.parameters == 0);
    layer.parameters += element_count(parameter.shape);
  }

  constexpr int64_t batch = 2;  // The least that a batch norm trains on.
  const Graph training = setup.model.build(usual_pass(setup.data.train, batch), Pass::train).graph;
  for (const Node& node : training.nodes()) {
    if (!places.contains(node.origin.layer)) continue;
    LayerSummary& layer = layers[places.at(node.origin.layer)];
    (node.origin.backward ? layer.backward_flops : layer.forward_flops) += training.flops(node) / batch;
  }

  // From another graph, since in training a layer's last op may give a statistic.
  const Graph predicting = setup.model.build(1, Pass::predict).graph;
  for (const Node& node : predicting.nodes()) {
    const Shape shape = predicting.shape(node.outputs.front());
    if (places.contains(node.origin.layer) && !shape.empty()) {
      layers[places.at(node.origin.layer)].output_shape.assign(shape.begin() + 1, shape.end());
    }
  }
  const Shape* before = &setup.model.input().shape;
  for (LayerSummary& layer : layers) {
    if (layer.output_shape.empty()) layer.output_shape = *before;  // It has no op there, as dropout has none.
    before = &layer.output_shape;
  }
  return layers;
}

std::vector<GroupSummary> summarise_groups(const RunSetup& setup) {
  const OptimizerOptions& optimizer = setup.options.optimizer;
  std::vector<GroupSummary> groups;
  for (const ParameterGroup& group : optimizer.groups) {
    groups.push_back({.key = group.key, .type = group.type, .lr = group.lr, .every = group.every});
    for (const Parameter& parameter : setup.model.parameters()) {
      if (parameter.role != Role::trained || &optimizer.group_of(parameter) != &group) continue;
      groups.back().tensors.push_back(parameter.name);
      groups.back().loss = setup.model.loss_names()[parameter.loss];
    }
  }
  return groups;
}

std::vector<std::vector<int64_t>> ids_by_rank(const RunSetup& setup, int64_t step, int ranks) {
  const Workload workload = setup.workload();
  std::optional<Dealer> dealer;
  if (workload.balances)
    dealer.emplace(setup.sampler, workload.train_lengths, workload.sharding(0, ranks).dealing).deal(step);
  std::vector<std::vector<int64_t>> ids(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    const Shard share = shard_of(setup.sampler.batch_size(step), workload.sharding(rank, ranks));
    for (int64_t position = share.first; position < share.first + share.count; ++position) {
      ids[rank].push_back(
          setup.data.train.sample_id(dealer ? dealer->index_at(position) : setup.sampler.index_at(step, position)));
    }
  }
  return ids;
}

int64_t steps_to_list(const RunSetup& setup, const PlanRequest& request, int ranks) {
  const int64_t width = std::max<int64_t>(setup.sampler.batch_size(1), ranks);
  const int64_t most = std::max<int64_t>(most_listed_samples / width, 1);
  return std::min({request.steps.value_or(std::clamp<int64_t>(4096 / width, 3, 100)), most, setup.total_steps()});
}

Curve sample_schedule(const Schedule& schedule) {
  constexpr int64_t most_points = 120;
  const int64_t count = std::min(schedule.total_steps, most_points);
  std::vector<int64_t> steps{std::clamp<int64_t>(schedule.options.warmup_steps, 1, schedule.total_steps)};
  for (int64_t i = 0; i < count; ++i)
    steps.push_back(1 + ((schedule.total_steps - 1) / std::max<int64_t>(count - 1, 1) * i));
  steps.push_back(schedule.total_steps);
  std::ranges::sort(steps);
  steps.erase(std::unique(steps.begin(), steps.end()), steps.end());
  Curve curve;
  for (const int64_t step : steps) curve.push_back({.x = static_cast<double>(step), .y = schedule.rate(step)});
  return curve;
}

// A line of /proc/self/status, such as "VmRSS:".
size_t own_memory(std::string_view key) {
  std::ifstream status("/proc/self/status");
  size_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == key) status >> kibibytes;
  }
  return kibibytes << 10;
}

// This process has loaded the same libraries and data as a rank would, so it is the measure of them.
void add_program_and_data(Forecast& forecast, bool mpi_is_to_come) {
  const size_t to_come = running_bytes + (mpi_is_to_come ? mpi_bytes : 0);
  forecast.memory.push_back({"program and data", own_memory("VmRSS:") + to_come});
  const size_t while_loading = own_memory("VmHWM:") + (mpi_is_to_come ? mpi_bytes : 0);
  if (while_loading > forecast.total())
    forecast.memory.push_back({"more while loading", while_loading - forecast.total()});
}

template <typename Number>
void check_range(std::string_view flag, const std::optional<Number>& given, Number least, Number most) {
  if (given && !(*given >= least && *given <= most))
    refuse("{} must be from {} to {}, not {}", flag, least, most, *given);
}

void check(const PlanRequest& request) {
  check_range<int64_t>("--ranks", request.ranks, 1, rank_limit);
  check_range<int64_t>("--ranks-per-host", request.ranks_per_host, 1, rank_limit);
  check_range<int64_t>("--steps", request.steps, 1, most_listed_samples);
  check_range("--link-gbps", request.link_gbps, 1e-6, 1e6);
  check_range("--latency-us", request.latency_us, 0.0, 1e9);
  check_range("--step-ms", request.step_ms, 1e-6, 1e9);
  check_range("--gflops", request.gflops, 1e-3, 1e9);
  if (request.step_ms && request.gflops) refuse("--step-ms and --gflops both give a rank's speed\n  Keep one.");
}

ScalingModel scaling_model_of(const PlanReport& plan, const RunSetup& setup, const PlanRequest& request) {
  const double gflops = request.step_ms ? 0 : request.gflops.value_or(plan.on_host ? 100 : 20'000);
  ScalingModel model{
      .one_rank_ms = request.step_ms ? *request.step_ms : std::max(plan.flops_per_step, 1.0) / (gflops * 1e6),
      .gflops = gflops,
      .link = {.latency_s = request.latency_us.value_or(50) / 1e6,
               .bytes_per_s = request.link_gbps.value_or(10) * 1e9 / 8},
      .ranks_per_host = request.ranks_per_host.value_or(1),
      // A CPU rank computes on all of its cores, and has none to spare for sending.
      .overlaps = !plan.on_host};
  for (const BucketSummary& bucket : plan.forecast.buckets) {
    model.bucket_bytes.push_back(static_cast<double>(bucket.bytes) /
                                 (setup.options.distributed.bf16_gradients ? 2 : 1));
  }
  return model;
}

std::vector<ScalingEstimate> estimate_scaling(const PlanReport& plan, const RunSetup& setup) {
  std::vector<ScalingEstimate> estimates;
  for (int doubled = 1; doubled < 2 * plan.ranks; doubled *= 2) {
    const int ranks = std::min(doubled, plan.ranks);
    const auto most = static_cast<double>(shard_of(plan.global_batch, setup.workload().sharding(0, ranks)).count);
    estimates.push_back(estimate_step(plan.scaling_model, ranks, most / static_cast<double>(plan.global_batch)));
  }
  return estimates;
}

// A plan for a GPU is still worth having on a laptop. And each of the planned ranks would get only its part of the
// cores.
RunOptions as_planned(RunOptions options, int host_ranks) {
  if (options.device == DeviceChoice::cuda) options.device = DeviceChoice::automatic;
  if (!options.train.threads)
    options.train.threads = requested_threads().value_or(std::max(usable_cores() / host_ranks, 1));
  return options;
}

}  // namespace

bool PlanReport::fits_alone() const {
  const int sharers = forecast.host_ranks;
  return forecast.fits || (on_host && sharers > 1 && forecast.total() <= forecast.budget * sharers);
}

PlanReport plan_run(const Environment& environment, const RunOptions& options, const PlanRequest& request) {
  World& world = environment.world;
  world.together("reading the config", [&] { check(request); });
  const auto ranks = static_cast<int>(request.ranks.value_or(world.size()));
  const auto host_ranks = static_cast<int>(
      std::min<int64_t>(request.ranks_per_host.value_or(request.ranks.value_or(world.host_size())), ranks));
  const bool beside_a_job = is_in_use(environment, options);
  RunSetup setup = open_training_setup(environment, options, request.fresh || beside_a_job);
  if (world.is_leader()) tell_of(setup, environment.terminal);
  check_batch_norms(world, setup, ranks, environment.terminal);
  const Device device = environment.open_device(as_planned(options, host_ranks));

  PlanReport plan{.ranks = ranks,
                  .device = device.backend->description(),
                  .inputs = {setup.model.sample().inputs().begin(), setup.model.sample().inputs().end()},
                  .layers = summarise_layers(setup),
                  .parameters = setup.model.parameter_count(),
                  .trained_parameters = count_trained(setup.model.parameters()),
                  .train_samples = setup.data.train.size(),
                  .eval_samples = setup.data.eval ? setup.data.eval->size() : 0,
                  .global_batch = setup.sampler.batch_size(1),
                  .last_batch = setup.sampler.batch_size(setup.sampler.steps_per_epoch()),
                  .batch_split = describe_batch(setup, ranks),
                  .steps_per_epoch = setup.sampler.steps_per_epoch(),
                  .total_steps = setup.total_steps(),
                  .schedule = sample_schedule(setup.schedule),
                  .groups = summarise_groups(setup),
                  .on_host = device.backend->is_host()};
  if (setup.model.sample().is_uneven()) plan.usual_tokens = usual_pass(setup.data.train, 1).tokens;
  for (const LayerSummary& layer : plan.layers) {
    plan.flops_per_step += (layer.forward_flops + layer.backward_flops) * static_cast<double>(plan.global_batch);
  }
  const auto try_start = [&] {
    return beside_a_job ? check_start_elsewhere(environment, setup) : check_start(environment, setup, request.fresh);
  };
  // What frozen weights take depends on their file.
  const bool has_frozen = std::ranges::count(setup.model.parameters(), Role::frozen, &Parameter::role) > 0;
  const bool starts_first = has_frozen && options.model.init_from;
  if (starts_first) setup.model.keep_frozen_as_in(try_start());
  world.together("compiling the model", [&] {
    const int64_t listed = steps_to_list(setup, request, ranks);
    plan.forecast = forecast(setup.model, setup.workload(), ranks, host_ranks, *device.backend);
    if (plan.on_host) add_program_and_data(plan.forecast, ranks > 1 && world.size() == 1);
    if (plan.global_batch > most_listed_samples) return;
    for (int64_t step = 1; step <= listed; ++step) plan.sample_ids.push_back(ids_by_rank(setup, step, ranks));
  });
  // Otherwise after the memory is measured, since a resume loads state that a run would let go of.
  if (plan.fits_alone() && !starts_first) try_start();
  plan.scaling_model = scaling_model_of(plan, setup, request);
  plan.scaling = estimate_scaling(plan, setup);
  return plan;
}

}  // namespace lockstep
