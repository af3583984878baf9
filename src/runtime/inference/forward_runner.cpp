#include "runtime/inference/forward_runner.hpp"

#include <array>

#include "runtime/step/program.hpp"

namespace lockstep {

std::vector<float> ForwardRunner::count(const Batch& samples) {
  const PassSize size = passes_.forward_size(samples, Pass::evaluate);
  queue(passes_.counting(size, Pass::evaluate), load_with_average(samples, size));
  std::vector<float> counts(replica_.model.batch_counts(Pass::evaluate));
  queue_.download(std::as_writable_bytes(std::span(counts)), passes_.counts().get());
  return counts;
}

void ForwardRunner::set_whole_counts(std::span<const float> counts) const {
  queue_.upload(passes_.whole_counts().get(), std::as_bytes(counts));
}

void ForwardRunner::clear_loss_sums() const {
  queue_.stream().zero(passes_.results().get(), replica_.model.loss_names().size() * sizeof(ops::LossSums));
}

void ForwardRunner::evaluate(const Batch& samples) {
  const PassSize size = passes_.forward_size(samples, Pass::evaluate);
  queue(passes_.evaluation(size), load_with_average(samples, size));
}

std::vector<ops::LossSums> ForwardRunner::loss_sums() const {
  std::vector<ops::LossSums> sums(replica_.model.loss_names().size());
  queue_.download(std::as_writable_bytes(std::span(sums)), passes_.results().get());
  return sums;
}

void ForwardRunner::predict(const Batch& samples) {
  const PassSize size = passes_.forward_size(samples, Pass::predict);
  queue(passes_.prediction(size), load_with_average(samples, size));
}

std::span<const float> ForwardRunner::outputs(int64_t samples) {
  outputs_.resize(samples * element_count(replica_.model.output_shape()));
  queue_.download(std::as_writable_bytes(std::span(outputs_)), passes_.outputs().get());
  return outputs_;
}

ForwardRunner::ProbeResults ForwardRunner::probe(const Batch& samples, const PassSize& size) {
  const CompiledProbe& compiled = passes_.probing(size);
  queue(compiled.pass, load(samples, size));
  tables_.resize(probe_layout().bytes);
  queue_.download(tables_, passes_.results().get());
  return {.tables = tables_, .values = compiled.values};
}

PassAddresses ForwardRunner::load(const Batch& samples, const PassSize& size) {
  feeder_.stage(samples, std::array{Shard{.first = 0, .count = samples.samples}}, std::array{size});
  feeder_.send();
  return passes_.addresses(0);
}

PassAddresses ForwardRunner::load_with_average(const Batch& samples, const PassSize& size) {
  PassAddresses addresses = load(samples, size);
  for (size_t parameter = 0; parameter < addresses.weights.size(); ++parameter) {
    addresses.weights[parameter] = replica_.averaged_weight(parameter).get();
  }
  return addresses;
}

void ForwardRunner::queue(const CompiledPass& pass, const PassAddresses& addresses) {
  Program program;
  program.add(pass.plan, pass.bind(addresses), scratch().get());
  program.queue(queue_.stream(), world_);
}

}  // namespace lockstep
