#include "export/classifier_head.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "lockstep/checkpoint/peft_folder.hpp"
#include "lockstep/tokenizer/tokenizer.hpp"

namespace lockstep {
namespace {

HostTensor after_row_of_zeros(const HostTensor& tensor) {
  TensorType type = tensor.type;
  ++type.shape.front();
  HostTensor longer = HostTensor::zeros(tensor.name, type);
  std::ranges::copy_backward(tensor.bytes, longer.bytes.end());
  return longer;
}

}  // namespace

void fit_head_to_pipeline(SavedRun& saved) {
  const TargetRequest& targets = saved.options.loss.targets;
  const std::string head = saved.model.layers().back().name;
  for (LazyTensor& stored : saved.weights) {
    const bool is_bias = stored.name == head + ".bias";
    if (!is_bias && stored.name != head + ".weight") continue;
    HostTensor tensor = stored.load();
    for (float& value : tensor.values<float>()) {
      value = static_cast<float>((value * saved.encoding.target_scale) + (is_bias ? saved.encoding.target_offset : 0));
    }
    stored = targets.probabilities ? after_row_of_zeros(tensor) : std::move(tensor);
  }
}

void describe_classifier_head(const SavedRun& saved, Json& config) {
  const bool is_number = saved.options.loss.targets.wants_quantities();
  std::vector<std::string> names = saved.encoding.class_names;
  if (is_number) names = {saved.options.data.names.label_column.value_or("LABEL_0")};
  while (std::ssize(names) < saved.model.output_shape().back()) names.push_back(fmt::format("LABEL_{}", names.size()));
  config["problem_type"] = is_number ? "regression" : "single_label_classification";
  for (size_t index = 0; index < names.size(); ++index) {
    config["id2label"][std::to_string(index)] = names[index];
    config["label2id"][names[index]] = index;
  }
  // At the top, it would tell a reader to scale the outputs again.
  if (config.contains("target")) config["lockstep"]["target"] = config.at("target");
  config.erase("target");
}

std::string how_to_load_head(const Json& config, const Json& original) {
  const size_t labels = config.at("id2label").size();
  const bool has_head = original.value("architectures", Json()).dump().find("Classification") != std::string::npos;
  const size_t theirs = original.contains("id2label") ? original.at("id2label").size() : 2;
  return fmt::format("\n  Load it with num_labels={}{}. The labels' names are in {}.", labels,
                     has_head && theirs != labels ? ", ignore_mismatched_sizes=True" : "",
                     PeftFolder::description_name);
}

std::string pipeline_caveat(const SavedRun& saved) {
  if (!Tokenizer(saved.encoding.files, "the checkpoint").is_bytes()) return "";
  return "\n  It has no tokenizer, so it does not run in a pipeline. Its input_ids are 255, and then a text's bytes.";
}

}  // namespace lockstep
