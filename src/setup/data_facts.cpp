#include "lockstep/setup/data_facts.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "lockstep/core/json_count.hpp"

namespace lockstep {
namespace {

Json to_json(const TensorType& type) { return {{"dtype", name_of(type.dtype)}, {"shape", type.shape}}; }

TensorType type_from(const Json& saved) {
  return {.shape = saved.at("shape").get<Shape>(),
          .dtype = saved.at("dtype").get<std::string>() == name_of(DType::i32) ? DType::i32 : DType::f32};
}

bool is_empty(const Field& field) {
  return std::ranges::any_of(field.type.shape, [](int64_t size) { return size < 1; });
}

SampleSpec sample_from(const Json& saved) {
  SampleSpec sample;
  for (const Json& input : saved.value("inputs", Json::array())) {
    sample.fields.push_back(
        {.name = input.at("name").get<std::string>(), .type = type_from(input), .ids = count_in(input.at("ids"))});
  }
  if (sample.fields.empty()) {
    sample.fields.push_back(
        {.name = default_input_name, .type = type_from(saved.at("input")), .ids = count_in(saved.at("ids"))});
  }
  if (saved.contains("target")) {
    sample.fields.push_back({.name = default_target_name, .type = type_from(saved.at("target")), .is_target = true});
  }
  if (saved.contains("packing")) sample.lengths = saved.at("packing").get<bool>() ? Lengths::packed : Lengths::padded;
  return sample;
}

}  // namespace

// "input" and "ids" are the first input's. Only named inputs are listed, under "inputs".
std::string to_text(const DataFacts& facts) {
  const SampleSpec sample = facts.layer_sample();
  Json saved{{"input", to_json(sample.input())}};
  if (sample.has_target()) saved["target"] = to_json(sample.target());
  saved["classes"] = facts.classes;
  saved["ids"] = sample.fields.front().ids;
  saved["class_counts"] = facts.class_counts;
  if (sample.is_uneven()) saved["packing"] = sample.lengths == Lengths::packed;
  if (!sample.has_named_inputs()) return saved.dump();
  for (const Field& input : sample.inputs()) {
    Json& listed = saved["inputs"].emplace_back(to_json(input.type));
    listed["name"] = input.name;
    listed["ids"] = input.ids;
  }
  return saved.dump();
}

DataFacts data_facts_from(std::string_view text, const std::string& origin) try {
  const Json saved = Json::parse(text);
  DataFacts facts{.sample = sample_from(saved),
                  .classes = count_in(saved.at("classes")),
                  .class_counts = saved.at("class_counts").get<std::vector<int64_t>>()};
  // Only a named input can be a single id, without an axis.
  const auto lacks_axis = [&](const Field& input) {
    return input.type.shape.empty() && (input.type.dtype != DType::i32 || !facts.sample.has_named_inputs());
  };
  const bool has_tokens = facts.sample.inputs().size() == 1 && facts.sample.input().dtype == DType::i32 &&
                          facts.sample.input().shape.size() == 1;
  if (std::ranges::any_of(facts.sample.inputs(), lacks_axis) || (facts.sample.is_uneven() && !has_tokens) ||
      std::ranges::any_of(facts.sample.fields, is_empty)) {
    refuse("{} is damaged: no data has the sizes that it records", origin);
  }
  return facts;
} catch (const Json::exception& error) {
  refuse("{} is damaged: {}", origin, error.what());
}

}  // namespace lockstep
