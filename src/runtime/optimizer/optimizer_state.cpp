#include "runtime/optimizer/optimizer_state.hpp"

#include <algorithm>
#include <utility>

#include "runtime/stored_tensors.hpp"

namespace lockstep {
namespace {

std::string state_suffix(const GroupSlices& slices, size_t state) { return "." + slices.group->optimizer.state[state]; }

}  // namespace

OptimizerState::OptimizerState(const Model& model, const FlatLayout& flat, const OptimizerOptions& options,
                               std::span<const ops::Segment> owned, MemoryPlan& memory)
    : model_(model), flat_(flat) {
  for (GroupSlices& slices : slice_groups(model, flat, options, owned)) {
    std::vector<Address> state(slices.group->optimizer.state.size());
    for (Address& values : state) values = memory.declare_floats(MemoryUse::optimizer_state, slices.state_elements);
    groups_.push_back({std::move(slices), std::move(state)});
  }
}

size_t OptimizerState::checkpoint_bytes() const {
  size_t values = 0;
  for (const Group& group : groups_) {
    for (const size_t index : group.parameters)
      values += group.state.size() * element_count(model_.parameters()[index].shape);
  }
  return saturating_bytes(values, sizeof(float));
}

void OptimizerState::save(const StateTransfer& transfer, std::vector<HostTensor>& tensors) const {
  for (const Group& group : groups_) {
    for (size_t state = 0; state < group.state.size(); ++state) {
      copy_shard(transfer, group, state, /*to_gradients=*/true);
      transfer.exchange.gather_owned(transfer.communicator, transfer.queue);
      transfer.world.together("collecting the optimizer's state", [&] {
        if (!transfer.world.is_leader()) return;
        for (const size_t index : group.parameters) {
          tensors.push_back(download(transfer.queue, model_.parameters()[index],
                                     place_of(transfer, group, state, index), state_suffix(group, state)));
        }
      });
    }
  }
}

bool OptimizerState::restore(const StateTransfer& transfer, std::span<const HostTensor> tensors) const {
  // There is one count for all tensors. With a late count and moments of 0, a thawed tensor would take steps of up to
  // six times Adam's rate.
  const bool keeps_count = std::ranges::all_of(groups_, [&](const Group& group) {
    return !group.group->optimizer.counts_steps || is_complete_in(tensors, group);
  });
  for (const Group& group : groups_) {
    const bool starts_anew = group.group->optimizer.counts_steps && !keeps_count;
    for (size_t state = 0; state < group.state.size(); ++state) {
      for (const size_t index : group.parameters) {
        upload(transfer.queue, model_.parameters()[index], place_of(transfer, group, state, index),
               tensors.first(starts_anew ? 0 : tensors.size()), state_suffix(group, state));
      }
      copy_shard(transfer, group, state, /*to_gradients=*/false);
    }
  }
  return keeps_count;
}

float* OptimizerState::place_of(const StateTransfer& transfer, const Group& group, size_t state,
                                size_t parameter) const {
  const auto table = std::ranges::find(group.tables, parameter, &TableSlice::parameter);
  if (table != group.tables.end()) return group.state[state].after(table->state_offset).get<float>();
  return transfer.exchange.gradients().after(flat_.weight_offsets[parameter]).get<float>();
}

void OptimizerState::copy_shard(const StateTransfer& transfer, const Group& group, size_t state,
                                bool to_gradients) const {
  for (const UpdateSlice& slice : group.dense) {
    void* to = group.state[state].after(slice.state_offset).get();
    void* from = transfer.exchange.gradients().after(slice.weights.offset).get();
    if (to_gradients) std::swap(to, from);
    transfer.queue.stream().copy(to, from, slice.weights.size * sizeof(float));
  }
}

bool OptimizerState::is_complete_in(std::span<const HostTensor> tensors, const Group& group) const {
  return group.state.empty() || std::ranges::all_of(group.parameters, [&](size_t index) {
           const std::string name = model_.parameters()[index].name + state_suffix(group, 0);
           return std::ranges::find(tensors, name, &HostTensor::name) != tensors.end();
         });
}

}  // namespace lockstep
