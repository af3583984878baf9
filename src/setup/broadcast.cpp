#include "lockstep/setup/broadcast.hpp"

#include <nlohmann/json.hpp>

#include "lockstep/core/json.hpp"

namespace lockstep {
namespace {

constexpr std::string_view hand_out = "the hand-out of rank 0's state";

Json broadcast_json(World& world, const Json& mine) { return Json::parse(world.broadcast_text(mine.dump(), hand_out)); }

}  // namespace

void on_leader(World& world, std::string_view purpose, const std::function<void()>& work) {
  world.together(purpose, [&] {
    if (world.is_leader()) work();
  });
}

void broadcast(World& world, std::vector<HostTensor>& tensors) {
  Json index = Json::array();
  for (const HostTensor& tensor : tensors) index.push_back({tensor.name, tensor.type.shape, tensor.type.dtype});
  index = broadcast_json(world, index);
  // For a large model this is slow, or fails, and the watchdog must take neither for a hang.
  world.together("making room for rank 0's state", [&] {
    if (world.is_leader()) return;
    tensors.clear();
    for (const Json& entry : index) {
      tensors.push_back(HostTensor::zeros(entry[0], {.shape = entry[1].get<Shape>(), .dtype = entry[2].get<DType>()}));
    }
  });
  for (HostTensor& tensor : tensors) world.broadcast(tensor.bytes, hand_out);
}

void broadcast(World& world, StateDict& tensors) {
  Json index = Json::array();
  for (const LazyTensor& tensor : tensors) {
    const Json origin = tensor.origin ? Json::array({tensor.origin->name, tensor.origin->hash}) : Json();
    index.push_back({tensor.name, tensor.type.shape, tensor.type.dtype, tensor.precision, origin});
  }
  index = broadcast_json(world, index);
  if (world.is_leader()) return;
  tensors.clear();
  for (const Json& entry : index) {
    const TensorType type{.shape = entry[1].get<Shape>(), .dtype = entry[2].get<DType>()};
    LazyTensor& tensor = tensors.emplace_back(entry[0].get<std::string>(), type, entry[3].get<Precision>(), nullptr);
    if (entry[4].is_array())
      tensor.origin = {.name = entry[4][0].get<std::string>(), .hash = entry[4][1].get<uint64_t>()};
  }
}

void broadcast(World& world, std::optional<Checkpoint>& checkpoint) {
  const Json step = broadcast_json(world, checkpoint ? Json(checkpoint->step) : Json());
  if (step.is_null()) return checkpoint.reset();
  if (!checkpoint) checkpoint.emplace();
  checkpoint->step = step;
  checkpoint->identity.config = world.broadcast_text(checkpoint->identity.config, hand_out);
  checkpoint->state = world.broadcast_text(checkpoint->state, hand_out);
  checkpoint->data = world.broadcast_text(checkpoint->data, hand_out);
  std::vector<std::string> names;
  for (const auto& [name, content] : checkpoint->files) names.push_back(name);
  for (const std::string& name : broadcast_json(world, names).get<std::vector<std::string>>()) {
    checkpoint->files[name] = world.broadcast_text(checkpoint->files[name], hand_out);
  }
  broadcast(world, checkpoint->model);
  broadcast(world, checkpoint->optimizer);
  broadcast(world, checkpoint->average);
}

void broadcast(World& world, RecoveryState& recovery) {
  const Json fields =
      broadcast_json(world, Json::array({recovery.rollbacks, recovery.lr_scale, recovery.drills, recovery.actions,
                                         recovery.cut_from, recovery.cut_group_rates}));
  fields[0].get_to(recovery.rollbacks);
  fields[1].get_to(recovery.lr_scale);
  fields[2].get_to(recovery.drills);
  fields[3].get_to(recovery.actions);
  fields[4].get_to(recovery.cut_from);
  fields[5].get_to(recovery.cut_group_rates);
}

}  // namespace lockstep
