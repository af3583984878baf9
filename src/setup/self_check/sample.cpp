#include "setup/self_check/sample.hpp"

#include <nlohmann/json.hpp>

#include "lockstep/core/json_count.hpp"

namespace lockstep::self_check {
namespace {

constexpr std::string_view sample_member = "lockstep_sample.json";
constexpr int64_t sample_format = 1;

std::vector<Expected> read_expected(const Json& list) {
  std::vector<Expected> expected;
  for (const Json& one : list) {
    expected.push_back({.name = one.at("name").get<std::string>(),
                        .elements = count_in(one.at("elements")),
                        .sketch = one.at("sketch").get<Sketch>(),
                        .tolerance = one.at("tolerance").get<double>()});
  }
  return expected;
}

SamplePass read_pass(const Json& json) {
  SamplePass pass{.outputs = read_expected(json.at("outputs")), .gradients = read_expected(json.at("gradients"))};
  for (const Json& draw : json.at("draws")) {
    pass.draws.push_back({.node = draw.at("node").get<std::string>(), .tensor = draw.at("tensor").get<std::string>()});
  }
  return pass;
}

}  // namespace

bool has_sample(const pt2::Archive& archive) { return archive.extra(sample_member).has_value(); }

std::optional<Sample> read_sample(const pt2::Archive& archive) try {
  const std::optional<FileContent> file = archive.extra(sample_member);
  if (!file) return std::nullopt;
  const Json json = parse_json(as_text(file->bytes()), file->name());
  if (count_in(json.at("format")) != sample_format) {
    refuse("{} was saved by another release of lockstep\n  Save it again with this one's save_model.",
           archive.file().name());
  }
  const Json& refusal = json.at("refusal");
  return Sample{.refusal = refusal.is_null() ? std::nullopt : std::optional(refusal.get<std::string>()),
                .inputs = json.at("inputs").get<std::vector<std::string>>(),
                .filled = json.at("filled").get<std::vector<std::string>>(),
                .training = read_pass(json.at("training")),
                .evaluation = read_pass(json.at("evaluation"))};
} catch (const Json::exception& error) {
  refuse_damaged_sample(archive, error.what());
}

void refuse_damaged_sample(const pt2::Archive& archive, std::string_view fault) {
  refuse("{}: its sample batch is damaged: {}\n  Save it again with lockstep.save_model.", archive.file().name(),
         fault);
}

}  // namespace lockstep::self_check
