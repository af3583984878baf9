#include <sstream>

#include "fuzz/target.hpp"
#include "lockstep/checkpoint/checkpoint_store.hpp"
#include "lockstep/comm/options.hpp"
#include "lockstep/guard/options.hpp"
#include "lockstep/model/model.hpp"
#include "lockstep/model/options.hpp"
#include "lockstep/optimizer/options.hpp"
#include "lockstep/optimizer/schedule.hpp"

namespace lockstep::test {
namespace {

/// The first file is the config, and each line of the second is a --set. The model is fitted too, since sizes that
/// pass one by one may overflow together.
Specimen config_specimen(std::string text, std::string overrides, const DataFacts& data,
                         std::vector<SpecimenFile> files = {}) {
  files.insert(files.begin(), {{.content = std::move(text)}, {.content = std::move(overrides)}});
  return {std::move(files), [data](const DataFolder& folder, const std::vector<SpecimenFile>& given) {
            std::vector<std::string> lines;
            std::istringstream stream(given[1].content);
            for (std::string line; std::getline(stream, line);) lines.push_back(line);

            const Config config = Config::parse(given[0].content, folder.path() / "net.json", lines);
            const Section root = config.root();
            read_data_options(root.required_section("data", "the data"));
            const ModelOptions model = read_model_options(root.required_section("model", "the model"));
            const LossOptions loss = read_loss(root.section("loss"), model.required_loss);
            const OptimizerOptions optimizer = read_optimizer_options(root.required_section("optimizer", "the rule"));
            read_schedule_options(root.section("schedule"));
            read_checkpoint_options(root.section("checkpoint"));
            read_guard_options(root.section("guards"));
            read_distributed_options(root.section("distributed"));
            config.finish();
            Model(model, loss, data, optimizer.tensors).build(2, Pass::train);
          }};
}

}  // namespace

std::vector<Specimen> config_specimens() {
  const TensorType label{.dtype = DType::i32};
  const TensorType tokens{.shape = {4}, .dtype = DType::i32};
  return {
      config_specimen(
          R"({ // A comment.
  "data": {"train": {"format": "images", "path": ".", "size": 8}, "holdout": 1e-1, "normalize": {"mean": 0.5, "std": [1]},
           "augment": [{"type": "random_crop", "padding": 4}, {"type": "random_resized_crop", "scale": [0.5, 1]}]},
  "model": {"layers": [{"type": "conv2d", "name": "c", "out_channels": 4, "kernel_size": [3, 3], "padding": 1, "stride": 1},
                       {"type": "batch_norm", "name": "n"}, {"type": "add", "inputs": ["c", "n"]},
                       {"type": "max_pool2d", "kernel_size": 2}, {"type": "flatten"}, {"type": "dropout", "p": 0.5},
                       {"type": "linear", "out_features": 2}]},
  "loss": {"class_weights": [1, 2]}, "optimizer": {"type": "sgd", "lr": 0.1, "freeze": ["c.*"]}})",
          "optimizer.momentum=0.9\nschedule={\"type\": \"cosine\", \"warmup_steps\": 5}\nmodel.layers[5].p=0",
          {.sample = input_and_target({.shape = {3, 8, 8}}, label), .classes = 2}),
      config_specimen(
          R"({"data": {"train": {"format": "text", "path": "~", "context": 4}},
  "model": {"type": "gpt2", "init_from": "gpt"}, "optimizer": {"type": "adamw", "betas": [0.9, 0.99]}})",
          "checkpoint.keep=2\nguards.stall.window=50\ndistributed.bucket_mb=1\ndata.train.tokenizer=bytes",
          {.sample = input_and_target(tokens, tokens, 9), .classes = 9},
          {{"gpt/config.json",
            R"({"model_type": "gpt2", "n_layer": 1, "n_head": 2, "n_embd": 8, "n_positions": 4, "vocab_size": 9})"}}),
      config_specimen(
          R"({"data": {"train": {"format": "edges", "path": ".", "negatives": 2}}, "optimizer": {"type": "adam"},
  "model": {"type": "node_embedding", "dim": 4, "tower": [{"type": "linear", "out_features": 4}, {"type": "relu"}]}})",
          "loss.type=negative_sampling", {.sample = input_and_target(tokens, label, 9)}),
  };
}

}  // namespace lockstep::test
