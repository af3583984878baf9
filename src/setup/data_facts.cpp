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

bool is_empty(const TensorType& type) {
  return std::ranges::any_of(type.shape, [](int64_t size) { return size < 1; });
}

}  // namespace

std::string to_text(const DataFacts& facts) {
  return Json{{"input", to_json(facts.layer_input())},
              {"target", to_json(facts.target)},
              {"classes", facts.classes},
              {"ids", facts.ids},
              {"class_counts", facts.class_counts}}
      .dump();
}

DataFacts data_facts_from(std::string_view text, const std::string& origin) try {
  const Json saved = Json::parse(text);
  DataFacts facts{.input = type_from(saved.at("input")),
                  .target = type_from(saved.at("target")),
                  .classes = count_in(saved.at("classes")),
                  .ids = count_in(saved.at("ids")),
                  .class_counts = saved.at("class_counts").get<std::vector<int64_t>>()};
  if (facts.input.shape.empty() || is_empty(facts.input) || is_empty(facts.target)) {
    refuse("{} is damaged: no data has the sizes that it records", origin);
  }
  return facts;
} catch (const Json::exception& error) {
  refuse("{} is damaged: {}", origin, error.what());
}

}  // namespace lockstep
