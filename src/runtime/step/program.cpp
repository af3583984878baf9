#include "runtime/step/program.hpp"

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

void Program::queue(Stream& stream, World& world) const {
  for (const Command& command : commands_) {
    world.advance(command.activity);
    command.work(stream);
  }
}

}  // namespace lockstep
