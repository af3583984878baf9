#include "runtime/step/program.hpp"

#include <algorithm>
#include <utility>

namespace lockstep {
namespace {

Label label_of(const Launch& launch) {
  const Origin& origin = launch.origin;
  const Phase pass = origin.backward ? Phase::backward : Phase::forward;
  return {.phase = origin.layer.empty() ? Phase::update : pass, .op = launch.kind, .layer = origin.layer};
}

}  // namespace

void Program::add(const std::string& activity, std::function<void(Stream&)> work) {
  add({.activity = activity, .label = {.op = activity}, .work = std::move(work)});
}

void Program::add(const Launch& launch, std::span<void* const> bound, std::byte* scratch) {
  add({.activity = launch.origin.layer.empty() ? launch.kind : to_string(launch.origin),
       .label = label_of(launch),
       .flops = launch.flops,
       .work = [&kernel = launch.kernel, arguments = resolve(launch, bound, scratch)](Stream& stream) {
         kernel.launch(stream, arguments);
       }});
}

void Program::add(const Plan& plan, std::span<void* const> bound, std::byte* scratch) {
  for (const Launch& launch : plan.launches) add(launch, bound, scratch);
}

void Program::add(VaryingPass pass, World& world) {
  KernelArguments roomy;
  for (const auto& [size, launches] : pass.launches) {
    if (pass.repeated != nullptr) pass.repeated->try_emplace(launches.data());
    for (const Launch& launch : launches) {
      roomy.inputs.resize(std::max(roomy.inputs.size(), launch.inputs.size()));
      roomy.outputs.resize(std::max(roomy.outputs.size(), launch.outputs.size()));
    }
  }
  const auto varying = std::make_shared<const VaryingPass>(std::move(pass));
  const auto work = [varying, &world, arguments = std::move(roomy)](Stream& stream) mutable {
    const std::span<const Launch> launches = varying->launches.at(*varying->size);
    const auto launch_all = [&] {
      for (const Launch& launch : launches) {
        world.advance(launch.origin.layer);
        resolve(launch, varying->bound, varying->scratch, arguments);
        launch.kernel.launch(stream, arguments);
      }
    };
    if (varying->repeated == nullptr) return launch_all();
    varying->repeated->at(launches.data()).queue(stream, world, launch_all);
  };
  add({.activity = "starting a micro-batch", .work = work, .varying = varying});
}

std::vector<Program::Command> Program::commands() const {
  Program spelt_out;
  for (const Command& command : commands_) {
    if (const VaryingPass* pass = command.varying.get()) {
      for (const Launch& launch : pass->launches.at(*pass->size)) spelt_out.add(launch, pass->bound, pass->scratch);
    } else {
      spelt_out.add(command);
    }
  }
  return std::move(spelt_out.commands_);
}

void Program::queue(Stream& stream, World& world) const {
  for (const Command& command : commands_) {
    world.advance(command.activity);
    command.work(stream);
  }
}

}  // namespace lockstep
