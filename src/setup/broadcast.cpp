#include "lockstep/setup/broadcast.hpp"

#include <nlohmann/json.hpp>

#include "lockstep/core/json.hpp"

namespace lockstep {
namespace {

constexpr std::string_view hand_out = "the hand-out of rank 0's state";

Json share_json(World& world, const Json& mine) { return Json::parse(world.share(mine.dump(), hand_out)); }

}  // namespace

void on_leader(World& world, std::string_view purpose, const std::function<void()>& work) {
  world.together(purpose, [&] {
    if (world.is_leader()) work();
  });
}

void share(World& world, std::vector<HostTensor>& tensors) {
  Json index = Json::array();
  for (const HostTensor& tensor : tensors) index.push_back({tensor.name, tensor.type.shape, tensor.type.dtype});
  index = share_json(world, index);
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

void share(World& world, std::optional<Checkpoint>& checkpoint) {
  const Json step = share_json(world, checkpoint ? Json(checkpoint->step) : Json());
  if (step.is_null()) return checkpoint.reset();
  if (!checkpoint) checkpoint.emplace();
  checkpoint->step = step;
  checkpoint->identity.config = world.share(checkpoint->identity.config, hand_out);
  checkpoint->state = world.share(checkpoint->state, hand_out);
  checkpoint->data = world.share(checkpoint->data, hand_out);
  std::vector<std::string> names;
  for (const auto& [name, content] : checkpoint->files) names.push_back(name);
  for (const std::string& name : share_json(world, names).get<std::vector<std::string>>()) {
    checkpoint->files[name] = world.share(checkpoint->files[name], hand_out);
  }
  share(world, checkpoint->model);
  share(world, checkpoint->optimizer);
  share(world, checkpoint->average);
}

void share(World& world, RecoveryState& ledger) {
  const Json fields = share_json(world, Json::array({ledger.rollbacks, ledger.lr_scale, ledger.drills, ledger.actions,
                                                     ledger.cut_from, ledger.cut_group_rates}));
  fields[0].get_to(ledger.rollbacks);
  fields[1].get_to(ledger.lr_scale);
  fields[2].get_to(ledger.drills);
  fields[3].get_to(ledger.actions);
  fields[4].get_to(ledger.cut_from);
  fields[5].get_to(ledger.cut_group_rates);
}

}  // namespace lockstep
