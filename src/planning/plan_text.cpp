#include <algorithm>
#include <utility>

#include "lockstep/core/text.hpp"
#include "lockstep/observe/figures.hpp"
#include "lockstep/observe/slow_paths.hpp"
#include "lockstep/observe/text_plot.hpp"
#include "lockstep/observe/text_table.hpp"
#include "lockstep/planning/plan.hpp"

namespace lockstep {
namespace {

std::string unless_zero(double flops) { return flops > 0 ? abbreviate(flops) : ""; }

std::string layers_of(const PlanReport& plan) {
  std::vector<TextRow> rows{{"layer", "type", "output", "parameters", "FLOPs"}};
  for (const Field& input : plan.inputs) rows.push_back({input.name, "", to_string(input.type.shape)});
  double forward = 0;
  for (const LayerSummary& layer : plan.layers) {
    rows.push_back({layer.name, layer.type, to_string(layer.output_shape),
                    layer.parameters > 0 ? with_commas(layer.parameters) : "", unless_zero(layer.forward_flops),
                    layer.frozen ? "frozen" : ""});
    forward += layer.forward_flops;
  }
  rows.push_back({"total", "", "", with_commas(plan.parameters), unless_zero(forward)});
  if (plan.trained_parameters < plan.parameters)
    rows.push_back({"trained", "", "", with_commas(plan.trained_parameters)});
  return fmt::format(
      "Model, for one sample's forward pass{}\n{}  A step takes {} FLOPs, forward and backward, over all ranks.\n",
      plan.usual_tokens ? fmt::format(", with the FLOPs of the mean length, {}", count_of(*plan.usual_tokens, "token"))
                        : "",
      text_table("lllrrl", std::move(rows)), abbreviate(plan.flops_per_step));
}

std::string some_of(const std::vector<int64_t>& ids) {
  constexpr size_t most = 8;
  std::string text;
  for (size_t i = 0; i < std::min(ids.size(), most); ++i) text += fmt::format("{} ", ids[i]);
  return ids.size() > most ? text + "…" : text;
}

std::string padding_of(const std::optional<PaddingForecast>& padding) {
  if (!padding) return "";
  return fmt::format("  {:.1f}% of the tokens that are computed are padding. A pass takes one of {}, of up to {}.\n",
                     100 * padding->fraction, count_of(padding->sizes, "size"),
                     count_of(padding->largest.tokens, "token"));
}

std::string samples_of(const PlanReport& plan) {
  constexpr size_t most_steps = 3;
  constexpr size_t most_ranks = 4;
  std::vector<TextRow> rows{{"step", "rank", "samples", "ids"}};
  for (size_t step = 0; step < std::min(plan.sample_ids.size(), most_steps); ++step) {
    const auto& by_rank = plan.sample_ids[step];
    for (size_t rank = 0; rank < by_rank.size(); ++rank) {
      if (rank + 1 >= most_ranks && rank + 1 < by_rank.size()) continue;
      rows.push_back({rank == 0 ? std::to_string(step + 1) : "", std::to_string(rank),
                      with_commas(std::ssize(by_rank[rank])), some_of(by_rank[rank])});
    }
  }
  const std::string short_batch = plan.last_batch == plan.global_batch
                                      ? ""
                                      : fmt::format(", the last with {}", count_of(plan.last_batch, "sample"));
  return fmt::format(
      "Data: {} to train on, and {} to evaluate on\n  {}\n  {} per epoch{}; {} in all, or {:.4g} epochs\n{}{}",
      count_of(plan.train_samples, "sample"), plan.eval_samples > 0 ? with_commas(plan.eval_samples) : "none",
      plan.batch_split, count_of(plan.steps_per_epoch, "step"), short_batch, with_commas(plan.total_steps),
      static_cast<double>(plan.total_steps) / static_cast<double>(plan.steps_per_epoch),
      padding_of(plan.forecast.padding), text_table("rrrl", std::move(rows)));
}

std::string schedule_of(const PlanReport& plan) {
  const auto [lowest, highest] = std::ranges::minmax(plan.schedule, {}, &Point::y);
  if (lowest.y == highest.y) return fmt::format("Learning rate: {:.6g} throughout\n", highest.y);
  return "Learning rate, by step\n" + draw({.curve = plan.schedule, .height = 5});
}

std::string groups_of(const PlanReport& plan) {
  constexpr size_t width = 100;
  if (plan.groups.size() < 2) return "";
  std::string text = "\nOptimizer groups, whose rates all follow the schedule\n";
  for (const GroupSummary& group : plan.groups) {
    text += fmt::format("  {}: {} at a rate of {:g}{}{}, for {}\n", group.key, group.type, group.lr,
                        group.loss.empty() ? "" : " on the loss " + quote(group.loss),
                        group.every > 1 ? fmt::format(" every {} steps", group.every) : "",
                        count_of(std::ssize(group.tensors), "tensor"));
    std::string line;
    for (const std::string& name : group.tensors) {
      if (!line.empty() && line.size() + name.size() > width) text += "    " + std::exchange(line, "") + ",\n";
      line += (line.empty() ? "" : ", ") + printable(name);
    }
    if (!line.empty()) text += "    " + line + "\n";
  }
  return text;
}

std::string buckets_of(const PlanReport& plan) {
  std::vector<TextRow> rows{{"bucket", "size", "tensors", ""}};
  for (const BucketSummary& bucket : plan.forecast.buckets) {
    rows.push_back({std::to_string(rows.size() - 1), format_bytes(bucket.bytes), std::to_string(bucket.tensors),
                    bucket.tensors == 1 ? bucket.first_tensor : bucket.first_tensor + " … " + bucket.last_tensor});
  }
  return "Gradient buckets, in the order of their all-reduces\n" + text_table("rrrl", std::move(rows));
}

std::string memory_of(const PlanReport& plan) {
  const Forecast& forecast = plan.forecast;
  std::vector<TextRow> rows;
  for (const auto& [name, bytes] : forecast.memory) {
    if (bytes == 0) continue;
    rows.push_back({name, format_bytes(bytes)});
    if (name == "optimizer state" && forecast.shards_optimizer) {
      rows.back().push_back(fmt::format("sharded among {} ranks", forecast.host_ranks));
    }
  }
  const std::string sharers =
      fmt::format(", with {}{} on this host", forecast.host_ranks == plan.ranks ? "all " : "", forecast.host_ranks);
  rows.push_back({"total", format_bytes(forecast.total()),
                  fmt::format("{} {}{}", forecast.fits ? "of" : "does not fit in", format_bytes(forecast.budget),
                              plan.on_host && plan.ranks > 1 ? sharers : "")});
  return fmt::format("{} per rank at its peak, on {}\n{}", plan.on_host ? "Memory" : "GPU memory",
                     printable(plan.device), text_table("lrl", std::move(rows)));
}

std::string scaling_of(const PlanReport& plan) {
  if (plan.ranks == 1) return "";
  const auto ms = [](double time) { return fmt::format("{:.{}f}", time, time < 1 ? 3 : 1); };
  std::vector<TextRow> rows{{"ranks", "compute", "all-reduce", "step", "speed-up", "efficiency"}};
  for (const ScalingEstimate& row : plan.scaling) {
    rows.push_back({std::to_string(row.ranks), ms(row.compute_ms), ms(row.all_reduce_ms), ms(row.step_ms),
                    fmt::format("{:.2f}", row.speedup), percent(row.efficiency())});
  }
  const ScalingModel& model = plan.scaling_model;
  return fmt::format(
      "\nScaling, in ms per step. This is an estimate, not a measurement.\n{}"
      "  It assumes {} per host, joined at {:g} Gbit/s with a latency of {:g} µs;\n"
      "  {};\n  and {}.\n",
      text_table("rrrrrr", std::move(rows)), count_of(model.ranks_per_host, "rank"), model.link.bytes_per_s * 8 / 1e9,
      model.link.latency_s * 1e6,
      model.gflops > 0 ? fmt::format("{:g} GFLOP/s per rank (a measured --step-ms is better)", model.gflops)
                       : "the given time for one rank",
      model.overlaps ? "that all buckets but the last overlap with the backward pass"
                     : "no overlap of the all-reduce with the backward pass");
}

}  // namespace

std::string to_text(const PlanReport& plan) {
  return fmt::format("{}{}\n{}\n{}\n{}\n{}{}", layers_of(plan), describe_slow_paths(plan.forecast.slow_paths),
                     samples_of(plan), schedule_of(plan) + groups_of(plan), buckets_of(plan), memory_of(plan),
                     scaling_of(plan));
}

}  // namespace lockstep
