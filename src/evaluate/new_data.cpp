// The user's file takes the place of the training files in the run's own `data` section, which is then read again. So
// every format's keys, and the normalisation, apply to it just as they did in training.

#include "lockstep/evaluate/open_new_data.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "lockstep/core/text.hpp"
#include "lockstep/io/file_names.hpp"
#include "lockstep/setup/agreement.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

Json describe_source(const SavedRun& saved, const NewData& given, SourceUse use) {
  const Format& format = format_of_new_data(saved, given.path);
  if (!given.keep.empty() && format.names_file.empty()) {
    refuse("--keep copies a column of a table or of a list of edges, but {} is read as {}. Remove it.", given.path,
           quote(format.name));
  }
  Json source = format.keys_for({.path = given.path,
                                 .labels = given.labels,
                                 .use = use,
                                 .trained = saved.options.config->at("data").at("train"),
                                 .spec = saved.model.sample()});
  source["format"] = format.name;
  return source;
}

DataOptions options_for(const RunChoice& choice, const SavedRun& saved, const NewData& given, SourceUse use) {
  for (const std::string& path : {given.path, given.labels.value_or(given.path)}) {
    const fs::path file = split_array_path(path).file;
    if (std::error_code cause; !fs::exists(fs::status(file, cause)))
      refuse("cannot open {}: {}", file.string(), cause.message());
  }
  Json data = saved.options.config->at("data");
  data["train"] = describe_source(saved, given, use);
  data.erase("eval");
  data.erase("holdout");
  std::string text;
  try {
    text = Json{{"data", data}}.dump();
  } catch (const Json::type_error&) {
    refuse("the path {} is not valid UTF-8. Rename it.", quote(given.path));
  }
  // Given again, so that the reader can tell an encoding that is meant for this file from the run's own.
  std::vector<std::string> overrides = choice.overrides;
  std::erase_if(overrides, [](const std::string& given_key) { return !given_key.starts_with("data.train.encoding="); });
  Config config = Config::parse(text, saved.options.origin, overrides);
  config.allow_missing_files();  // A tokenizer's folder may be gone: the encoding has its files.
  DataOptions options = read_data_options(config.root().section("data"));
  config.finish();
  return options;
}

}  // namespace

const Format& format_of_new_data(const SavedRun& saved, const fs::path& path) {
  return format_of_new_data(*saved.options.data.format, saved.model.sample(), saved.encoding, path);
}

DataSets open_new_data(const Environment& environment, const RunChoice& choice, SavedRun& saved, const NewData& given,
                       SourceUse use) {
  World& world = environment.world;
  std::optional<DataSets> data;
  world.together("loading the data", [&] {
    RunOptions options = saved.options;
    options.data = options_for(choice, saved, given, use);
    const SampleSpec& spec = saved.model.sample();
    std::set<std::string> id_inputs;
    for (const Field& input : spec.inputs()) {
      if (input.type.dtype == DType::i32) id_inputs.insert(input.name);
    }
    const bool from_images = format_of_new_data(saved, given.path).decodes_images;
    data = open_like_training(data_options_on(world, options),
                              {.seed = options.seed,
                               .targets = options.loss.targets,
                               .id_inputs = id_inputs,
                               .use = use,
                               .encoding = &saved.encoding,
                               .keep = given.keep},
                              spec, from_images && spec.input().shape.front() == 1);
    data->train = checked_against(saved.model, data->train);
    DataFacts facts = saved.model.data();
    facts.sample = data->train.spec();
    saved.model = fit_model(options, std::move(facts));
    saved.model.keep_frozen_as_in(saved.weights);
  });
  require_same_data(world, {{given.path, data->train.fingerprint()}});
  for (const Notice& notice : data->notices) {
    if (world.is_leader()) environment.terminal.publish(notice);
  }
  return std::move(*data);
}

EvalEvent evaluate_new_data(const Environment& environment, const RunChoice& choice, const NewData& data) {
  SavedRun saved = open_run(environment, choice);
  return evaluate_on(environment, saved, open_new_data(environment, choice, saved, data, SourceUse::eval).train);
}

}  // namespace lockstep
