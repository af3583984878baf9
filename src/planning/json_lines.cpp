#include <nlohmann/json.hpp>

#include "lockstep/core/json.hpp"
#include "lockstep/observe/slow_paths.hpp"
#include "lockstep/planning/plan.hpp"
#include "lockstep/planning/range_test.hpp"

namespace lockstep {
namespace {

std::string as_line(const Json& object) {
  return object.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

}  // namespace

std::string to_json_line(const PlanReport& plan) {
  Json object{{"ranks", plan.ranks},
              {"device", plan.device},
              {"parameters", plan.parameters},
              {"trained_parameters", plan.trained_parameters},
              {"flops_per_step", plan.flops_per_step},
              {"train_samples", plan.train_samples},
              {"eval_samples", plan.eval_samples},
              {"global_batch", plan.global_batch},
              {"micro_batch", plan.forecast.micro_batch},
              {"steps_per_epoch", plan.steps_per_epoch},
              {"total_steps", plan.total_steps},
              {"memory_bytes_per_rank", plan.forecast.total()},
              {"fits", plan.forecast.fits},
              {"shards_optimizer", plan.forecast.shards_optimizer},
              {"slow_paths", slow_paths_json(plan.forecast.slow_paths)}};
  if (const std::optional<PaddingForecast>& padding = plan.forecast.padding) {
    object["padding"] = {{"fraction", padding->fraction},
                         {"sizes", padding->sizes},
                         {"most_tokens", padding->largest.tokens},
                         {"most_targets", padding->largest.targets}};
  }
  for (const auto& [name, bytes] : plan.forecast.memory) object["memory_bytes_by_kind"][name] = bytes;
  for (const LayerSummary& layer : plan.layers) {
    object["layers"].push_back({{"name", layer.name},
                                {"type", layer.type},
                                {"output_shape", layer.output_shape},
                                {"parameters", layer.parameters},
                                {"frozen", layer.frozen},
                                {"forward_flops", layer.forward_flops},
                                {"backward_flops", layer.backward_flops}});
  }
  for (const GroupSummary& group : plan.groups) {
    object["optimizer_groups"].push_back(
        {{"key", group.key}, {"type", group.type}, {"lr", group.lr}, {"tensors", group.tensors}});
  }
  object["buckets"] = Json::array();
  for (const BucketSummary& bucket : plan.forecast.buckets) {
    object["buckets"].push_back({{"bytes", bucket.bytes},
                                 {"tensors", bucket.tensors},
                                 {"first_tensor", bucket.first_tensor},
                                 {"last_tensor", bucket.last_tensor}});
  }
  for (const auto& [step, lr] : plan.schedule)
    object["schedule"].push_back({{"step", static_cast<int64_t>(step)}, {"lr", lr}});
  for (const ScalingEstimate& row : plan.scaling) {
    object["scaling"].push_back({{"ranks", row.ranks},
                                 {"step_ms", row.step_ms},
                                 {"compute_ms", row.compute_ms},
                                 {"all_reduce_ms", row.all_reduce_ms},
                                 {"speedup", row.speedup},
                                 {"efficiency", row.efficiency()}});
  }
  object["estimate"] = Json(object["scaling"].back());
  object["sample_ids"] = plan.sample_ids;
  return as_line(object);
}

std::string to_json_line(const RangeTest& test) {
  Json object{
      {"suggested_lr", test.suggestion.lr}, {"config_lr", test.config_lr}, {"loss_fell", test.suggestion.loss_fell}};
  for (const auto& [key, lr] : test.settings) object["suggested_settings"][key] = lr;
  for (const auto& [lr, loss] : test.losses) object["points"].push_back({{"lr", lr}, {"loss", loss}});
  return as_line(object);
}

}  // namespace lockstep
