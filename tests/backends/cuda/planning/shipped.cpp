#include "backends/cuda/planning/shipped.hpp"

#include <nlohmann/json.hpp>

#include "lockstep/compile/compile.hpp"
#include "lockstep/core/json.hpp"

namespace lockstep::cuda {
namespace {

// The samples are worked out from the config's format. What the files alone
// could tell is that of the usual data set.
DataFacts facts_of(const RunOptions& options) {
  const Json source = Json::parse(options.resolved).at("data").at("train");
  const std::string format = source.at("format");
  const TensorType label{.dtype = DType::i32};
  const auto ids = [](int64_t count) { return TensorType{.shape = {count}, .dtype = DType::i32}; };
  const auto tokens = [&](int64_t context) {
    return DataFacts{.sample = input_and_target(ids(context), ids(context), 256), .classes = 256};
  };
  if (format == "idx") return {.sample = input_and_target({{1, 28, 28}, DType::u8}, label), .classes = 10};
  if (format == "cifar") return {.sample = input_and_target({{3, 32, 32}, DType::u8}, label), .classes = 10};
  if (format == "csv") return {.sample = input_and_target({{9}}, label), .classes = 3, .class_counts = {1, 1, 1}};
  if (format == "edges")
    return {.sample = {
                {{.name = default_input_name, .type = ids(2 + source.at("negatives").get<int64_t>()), .ids = 2708}}}};
  if (format == "text" || format == "tokens") return tokens(source.at("context"));
  if (format == "images") {
    const Json& size = source.at("size");
    return {
        .sample = input_and_target({{3, size.front().get<int64_t>(), size.back().get<int64_t>()}, DType::u8}, label),
        .classes = 1000};
  }
  expect(format == "synthetic", "each format has its facts here");
  if (source.at("task") == "line") return {.sample = input_and_target({{1}}, {{1}})};
  const Shape shape = source.at("shape");
  if (source.at("task") == "tokens") return tokens(shape.front());
  return {.sample = input_and_target({shape}, label), .classes = source.at("classes")};
}

RunOptions read(const std::filesystem::path& name) {
  // Without its weights, a GPT-2 has the sizes of the original, whose blocks are DistilGPT2's too.
  Config config = Config::load(LOCKSTEP_CONFIGS / name, std::vector<std::string>{"model.init_from=null"});
  config.allow_missing_files();
  return read_run_options(config);
}

}  // namespace

Shipped::Shipped(const std::filesystem::path& name)
    : options(read(name)), model(options.model, options.loss, facts_of(options), options.optimizer.tensors) {}

Plan Shipped::plan(int64_t batch, Pass pass, Backend& backend, bool accumulates) const {
  const ModelGraph built = model.build(batch, pass);
  std::vector bound = built.fields;
  bound.insert(bound.end(), {built.keys, built.loss_terms.front()});
  bound.insert(bound.end(), built.parameters.begin(), built.parameters.end());
  bound.insert(bound.end(), built.gradients.begin(), built.gradients.end());
  return compile(
      built.graph, bound, backend,
      {.constants = built.parameters, .accumulated = accumulates ? built.gradients : std::vector<ValueId>()});
}

}  // namespace lockstep::cuda
