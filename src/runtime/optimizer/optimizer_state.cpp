#include "runtime/optimizer/optimizer_state.hpp"

#include <algorithm>

#include "runtime/stored_tensors.hpp"

namespace lockstep {
namespace {

std::vector<std::string> moment_names(const ops::UpdateRule& rule) {
  if (rule.moments() == 2) return {".exp_avg", ".exp_avg_sq"};
  return std::vector<std::string>(rule.moments(), ".momentum_buffer");
}

}  // namespace

bool moves_only_touched_rows(const ops::UpdateRule& rule, const Parameter& table) {
  return rule.moments() == 0 && (rule.weight_decay == 0 || !table.decays);
}

int64_t moment_elements(std::span<const UpdatedRun> runs) {
  if (runs.empty()) return 0;
  return round_up<int64_t>(runs.back().moment_offset + runs.back().weights.size, buffer_alignment / sizeof(float));
}

std::vector<UpdatedRun> updated_runs(const Model& model, const FlatLayout& flat, const ops::UpdateRule& rule,
                                     const Sharding& slices) {
  std::vector<UpdatedRun> runs;
  const auto add = [&](const ops::Segment& weights, const SparseTable* table) {
    if (weights.size > 0) runs.push_back({.weights = weights, .moment_offset = moment_elements(runs), .table = table});
  };
  if (slices.ranks == 1) add({.offset = 0, .size = flat.dense_end}, nullptr);
  for (const Bucket& bucket : flat.buckets) {
    if (slices.ranks > 1 && bucket.slice.offset < flat.dense_end)
      add(part_of(bucket.slice, slices.rank, slices.ranks), nullptr);
  }
  for (const SparseTable& table : flat.tables) {
    const Parameter& parameter = model.parameters()[table.parameter];
    if (parameter.role == Role::frozen) continue;
    if (moves_only_touched_rows(rule, parameter)) {
      add({.offset = table.rows_offset, .size = element_count(flat.shape_of(table, model))}, nullptr);
    } else {
      add({.offset = flat.weight_offsets[table.parameter], .size = element_count(parameter.shape)}, &table);
    }
  }
  return runs;
}

OptimizerState::OptimizerState(Resources& resources, const TrainingBuffers& buffers)
    : resources_(resources),
      buffers_(buffers),
      runs_(updated_runs(resources.model, resources.plans.flat, resources.workload.rule,
                         buffers.is_sliced() ? resources.sharding : Sharding{})) {
  for (const std::string& suffix : moment_names(resources.workload.rule)) {
    moments_.push_back(
        {.suffix = suffix, .values = resources.device.backend->allocate(moment_elements(runs_) * sizeof(float))});
  }
}

void OptimizerState::bind(const UpdatedRun& run, std::vector<void*>& addresses) const {
  for (const Moment& moment : moments_) addresses.push_back(floats_in(*moment.values) + run.moment_offset);
}

void OptimizerState::save(std::vector<HostTensor>& tensors) const {
  constexpr std::string_view purpose = "collecting the optimizer's state";
  World& world = resources_.world;
  const FlatLayout& flat = resources_.plans.flat;
  for (const Moment& moment : moments_) {
    if (buffers_.is_sliced()) world.together(purpose, [&] { copy_slices(moment, true); });
    world.together(purpose, [&] {
      if (!world.is_leader()) return;
      collect_slices();
      for (const size_t index : std::span(flat.summed).first(flat.trained)) {
        tensors.push_back(
            download(resources_.queue, resources_.model.parameters()[index], place_of(moment, index), moment.suffix));
      }
    });
  }
}

bool OptimizerState::are_all_in(std::span<const HostTensor> tensors) const {
  const FlatLayout& flat = resources_.plans.flat;
  return moments_.empty() || std::ranges::all_of(std::span(flat.summed).first(flat.trained), [&](size_t index) {
           const std::string name = resources_.model.parameters()[index].name + moments_.front().suffix;
           return std::ranges::find(tensors, name, &HostTensor::name) != tensors.end();
         });
}

void OptimizerState::restore(std::span<const HostTensor> tensors) const {
  const FlatLayout& flat = resources_.plans.flat;
  for (const Moment& moment : moments_) {
    // The gaps between the tensors must be 0 too.
    if (buffers_.is_sliced())
      resources_.queue.stream().zero(buffers_.gradients->data(), flat.dense_end * sizeof(float));
    for (const size_t index : std::span(flat.summed).first(flat.trained)) {
      upload(resources_.queue, resources_.model.parameters()[index], place_of(moment, index), tensors, moment.suffix);
    }
    if (buffers_.is_sliced()) copy_slices(moment, false);
  }
}

float* OptimizerState::place_of(const Moment& moment, size_t parameter) const {
  const FlatLayout& flat = resources_.plans.flat;
  const int64_t home = flat.weight_offsets[parameter];
  if (home < flat.dense_end) return floats_in(buffers_.is_sliced() ? *buffers_.gradients : *moment.values) + home;
  const auto run = std::ranges::find(runs_, home, [](const UpdatedRun& one) { return one.weights.offset; });
  return floats_in(*moment.values) + run->moment_offset;
}

void OptimizerState::copy_slices(const Moment& moment, bool to_gradients) const {
  for (const UpdatedRun& run : runs_) {
    if (run.table != nullptr) continue;
    float* to = floats_in(*moment.values) + run.moment_offset;
    float* from = floats_in(*buffers_.gradients) + run.weights.offset;
    if (to_gradients) std::swap(to, from);
    resources_.queue.stream().copy(to, from, run.weights.size * sizeof(float));
  }
}

void OptimizerState::collect_slices() const {
  const FlatLayout& flat = resources_.plans.flat;
  const auto ranks = static_cast<int>(buffers_.peers.size());
  for (const Bucket& bucket : flat.buckets) {
    for (int rank = 1; rank < ranks && bucket.slice.offset < flat.dense_end; ++rank) {
      const ops::Segment theirs = part_of(bucket.slice, rank, ranks);
      const size_t offset = theirs.offset * sizeof(float);
      resources_.queue.stream().copy(buffers_.gradients->data() + offset, buffers_.peers[rank] + offset,
                                     theirs.size * sizeof(float));
    }
  }
}

}  // namespace lockstep
