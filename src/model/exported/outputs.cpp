#include "model/exported/outputs.hpp"

#include <algorithm>
#include <functional>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep::exported {
namespace {

/// Null for what is no tensor.
const pt2::TensorMeta* meta_of(const pt2::Program& program, const pt2::Output& output) {
  const auto* tensor = output.value.as<pt2::Argument::TensorName>();
  return tensor == nullptr ? nullptr : &program.graph.meta(tensor->name);
}

bool has_row_for_each_sample(const pt2::TensorMeta& meta) {
  return !meta.sizes.empty() && meta.sizes.front().is_batch() &&
         std::none_of(meta.sizes.begin() + 1, meta.sizes.end(), std::mem_fn(&pt2::Size::depends_on_batch));
}

std::string describe_sizes(const pt2::TensorMeta& meta) {
  std::string text;
  for (const pt2::Size& size : meta.sizes) {
    if (!text.empty()) text += ", ";
    text += size.is_batch() ? "batch" : std::to_string(size.at(1)) + (size.depends_on_batch() ? " * batch" : "");
  }
  return "[" + text + "]";
}

}  // namespace

bool returns_loss(const pt2::Program& program) {
  return std::ranges::any_of(program.outputs, [&](const pt2::Output& output) {
    const pt2::TensorMeta* meta = meta_of(program, output);
    if (meta == nullptr) return false;
    return output.name == "loss" || (is_floating(meta->dtype) && element_count(sizes_at(meta->sizes, 2)) == 1);
  });
}

std::vector<size_t> predictions_of(const pt2::Program& program) {
  std::vector<size_t> indices;
  for (size_t index = 0; index < program.outputs.size(); ++index) {
    const pt2::TensorMeta* meta = meta_of(program, program.outputs[index]);
    if (meta != nullptr && has_row_for_each_sample(*meta)) indices.push_back(index);
  }
  std::ranges::stable_sort(indices, {}, [&](size_t index) {
    const pt2::Output& output = program.outputs[index];
    if (output.name == "logits" || output.name.ends_with(".logits")) return 0;
    return is_floating(meta_of(program, output)->dtype) && output.name != "loss" ? 1 : 2;
  });
  return indices;
}

std::optional<size_t> pick_prediction(const pt2::Program& program, const std::optional<std::string>& wanted) {
  const std::vector<size_t> indices = predictions_of(program);
  if (wanted) {
    const auto named = std::ranges::find(indices, *wanted, [&](size_t index) { return program.outputs[index].name; });
    if (named != indices.end()) return *named;
    refuse("\"model.output\" is {}, but the model returns {}\n  Name one whose first axis is the batch.",
           quote(*wanted), list_outputs(program));
  }
  if (!indices.empty()) return indices.front();
  if (returns_loss(program)) return std::nullopt;
  refuse(
      "the model returns {}, and so neither a loss nor a row for each sample\n  Return a tensor whose first axis alone "
      "is the batch.",
      list_outputs(program));
}

std::string list_outputs(const pt2::Program& program) {
  std::vector<std::string> words;
  for (const pt2::Output& output : program.outputs) {
    const pt2::TensorMeta* meta = meta_of(program, output);
    if (meta == nullptr) continue;
    words.push_back((program.outputs.size() > 1 ? quote(output.name) + " " : "") + describe_sizes(*meta));
  }
  return words.empty() ? "no tensor" : join_words(words);
}

}  // namespace lockstep::exported
