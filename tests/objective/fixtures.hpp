#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/data/dataset.hpp"
#include "lockstep/objective/loss_options.hpp"

namespace lockstep::test {

/// `keys` are those of the config's "loss".
inline LossOptions loss_of(const std::string& keys) {
  const Config config = Config::parse(R"({"loss": {)" + keys + "}}", "net.json");
  LossOptions loss = read_loss(config.root().section("loss"));
  config.finish();
  return loss;
}

/// The shapes are one sample's.
inline std::shared_ptr<const Objective> fitted(const LossOptions& loss, const Shape& output, const Shape& target) {
  Graph graph;
  const DType dtype = loss.targets.wants_classes() ? DType::i32 : DType::f32;
  const LossInputs values{.output = graph.add_input("output", {.shape = batched(1, output)}),
                          .targets = {graph.add_input("target", {.shape = batched(1, target), .dtype = dtype})}};
  return loss.fit({.graph = &graph, .values = values});
}

/// Samples with one target each, and inputs that say nothing.
template <typename Target>
class ListedTargets : public SampleSource {
 public:
  explicit ListedTargets(std::vector<Target> targets) : targets_(std::move(targets)) {
    const TensorType target = std::is_integral_v<Target> ? TensorType{.dtype = DType::i32} : TensorType{.shape = {1}};
    info_ = {.samples = std::ssize(targets_), .spec = input_and_target({.shape = {1}}, target)};
  }

  const SourceInfo& info() const override { return info_; }
  void read(int64_t id, SampleKey /*key*/, SampleBuffers fields) const override {
    std::ranges::fill(fields[0], std::byte{0});
    std::ranges::fill(elements_of<Target>(fields[1]), targets_[id]);
  }

 private:
  std::vector<Target> targets_;
  SourceInfo info_;
};

template <typename Target>
Dataset data_of(const LossOptions& loss, std::vector<Target> targets) {
  return Dataset(std::make_shared<ListedTargets<Target>>(std::move(targets)), loss.targets);
}

/// A batch on each of some ranks.
template <typename Target>
using RankBatches = std::vector<std::pair<std::vector<Target>, std::vector<float>>>;

template <typename Target>
EvalEvent evaluated(const Objective& objective, const RankBatches<Target>& ranks, const Encoding& encoding = {}) {
  std::vector<std::string> packed;
  for (const auto& [targets, outputs] : ranks) {
    const std::unique_ptr<OutputMetrics> metrics = objective.output_metrics(encoding);
    metrics->add(std::as_bytes(std::span(targets)), outputs);
    packed.push_back(metrics->pack());
  }
  EvalEvent event;
  objective.output_metrics(encoding)->report(packed, event);
  return event;
}

inline std::map<std::string, double> by_name(const std::vector<Metric>& metrics) {
  std::map<std::string, double> values;
  for (const Metric& metric : metrics) values[metric.name] = metric.value;
  return values;
}

/// The header and one row, with commas.
inline std::string predicted(const Objective& objective, const std::vector<float>& outputs,
                             const Encoding& encoding = {}) {
  const PredictionTable table = objective.prediction_table(encoding);
  std::string text;
  for (const std::string& column : table.columns) text += column + ",";
  text.back() = '\n';
  for (const PredictionCell& cell : table.row(outputs)) text += cell.text + ",";
  text.pop_back();
  return text;
}

}  // namespace lockstep::test
