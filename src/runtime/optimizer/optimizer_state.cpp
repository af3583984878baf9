#include "runtime/optimizer/optimizer_state.hpp"

#include <algorithm>
#include <array>

#include "runtime/stored_tensors.hpp"

namespace lockstep {
namespace {

std::vector<std::string> moment_names(const ops::UpdateRule& rule) {
  if (rule.moments() == 2) return {".exp_avg", ".exp_avg_sq"};
  return std::vector<std::string>(rule.moments(), ".momentum_buffer");
}

int64_t moment_elements(std::span<const UpdatedRun> runs) {
  if (runs.empty()) return 0;
  return round_up<int64_t>(runs.back().moment_offset + runs.back().weights.size, buffer_alignment / sizeof(float));
}

std::vector<UpdatedRun> updated_runs(const Model& model, const FlatLayout& flat, const ops::UpdateRule& rule,
                                     std::span<const ops::Segment> owned) {
  std::vector<UpdatedRun> runs;
  const auto add = [&](const ops::Segment& weights, const SparseTable* table) {
    if (weights.size > 0) runs.push_back({.weights = weights, .moment_offset = moment_elements(runs), .table = table});
  };
  for (const ops::Segment& range : owned) add(range, nullptr);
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

}  // namespace

bool moves_only_touched_rows(const ops::UpdateRule& rule, const Parameter& table) {
  return rule.moments() == 0 && (rule.weight_decay == 0 || !table.decays);
}

OptimizerState::OptimizerState(const Model& model, const FlatLayout& flat, const Workload& workload,
                               std::span<const ops::Segment> owned, MemoryPlan& memory)
    : model_(model), flat_(flat), runs_(updated_runs(model, flat, workload.rule, owned)) {
  const std::array whole{ops::Segment{.offset = 0, .size = flat.dense_end}};
  for (const std::string& suffix : moment_names(workload.rule)) {
    moments_.push_back(
        {.suffix = suffix, .values = memory.declare_floats(MemoryUse::optimizer_state, moment_elements(runs_))});
    checkpoint_bytes_ +=
        saturating_bytes(moment_elements(updated_runs(model, flat, workload.rule, whole)), sizeof(float));
  }
}

std::vector<Address> OptimizerState::moments_of(const UpdatedRun& run) const {
  std::vector<Address> addresses;
  addresses.reserve(moments_.size());
  for (const Moment& moment : moments_) addresses.push_back(moment.values.after(run.moment_offset));
  return addresses;
}

void OptimizerState::save(const StateTransfer& transfer, std::vector<HostTensor>& tensors) const {
  for (const Moment& moment : moments_) {
    copy_owned(transfer, moment, true);
    transfer.exchange.gather_owned(transfer.communicator, transfer.queue);
    transfer.world.together("collecting the optimizer's state", [&] {
      if (!transfer.world.is_leader()) return;
      for (const size_t index : std::span(flat_.summed).first(flat_.trained)) {
        tensors.push_back(download(transfer.queue, model_.parameters()[index],
                                   place_of(moment, index, transfer.exchange.gradients()), moment.suffix));
      }
    });
  }
}

bool OptimizerState::are_all_in(std::span<const HostTensor> tensors) const {
  return moments_.empty() || std::ranges::all_of(std::span(flat_.summed).first(flat_.trained), [&](size_t index) {
           const std::string name = model_.parameters()[index].name + moments_.front().suffix;
           return std::ranges::find(tensors, name, &HostTensor::name) != tensors.end();
         });
}

void OptimizerState::restore(const StateTransfer& transfer, std::span<const HostTensor> tensors) const {
  const Address gradients = transfer.exchange.gradients();
  for (const Moment& moment : moments_) {
    // The gaps between the tensors must be 0 too.
    transfer.queue.stream().zero(gradients.get(), flat_.dense_end * sizeof(float));
    for (const size_t index : std::span(flat_.summed).first(flat_.trained)) {
      upload(transfer.queue, model_.parameters()[index], place_of(moment, index, gradients), tensors, moment.suffix);
    }
    copy_owned(transfer, moment, false);
  }
}

float* OptimizerState::place_of(const Moment& moment, size_t parameter, Address gradients) const {
  const int64_t offset = flat_.weight_offsets[parameter];
  if (offset < flat_.dense_end) return gradients.after(offset).get<float>();
  const auto run = std::ranges::find(runs_, offset, [](const UpdatedRun& one) { return one.weights.offset; });
  return moment.values.after(run->moment_offset).get<float>();
}

void OptimizerState::copy_owned(const StateTransfer& transfer, const Moment& moment, bool to_gradients) const {
  for (const UpdatedRun& run : runs_) {
    if (run.table != nullptr) continue;
    void* to = moment.values.after(run.moment_offset).get();
    void* from = transfer.exchange.gradients().after(run.weights.offset).get();
    if (to_gradients) std::swap(to, from);
    transfer.queue.stream().copy(to, from, run.weights.size * sizeof(float));
  }
}

}  // namespace lockstep
