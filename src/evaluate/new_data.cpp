// The user's file takes the place of the training files in the run's own `data` section, which is then read again. So
// every format's keys, and the normalisation, apply to it just as they did in training.

#include "lockstep/evaluate/open_new_data.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "lockstep/core/text.hpp"
#include "lockstep/io/file_names.hpp"
#include "lockstep/setup/agreement.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

Json data_section(const SavedRun& saved) { return parse_json(saved.options.resolved, saved.options.origin).at("data"); }

/// "test.npz" stands for the member that training took from its own archive.
std::string with_member(const std::string& path, const Json& trained, const char* key) {
  const ArrayPath given = split_array_path(path);
  const std::string member = split_array_path(trained.value(key, "")).member;
  const bool inherits = extension_of(path) == ".npz" && given.member.empty() && !member.empty();
  return fs::absolute(inherits ? path + ':' + member : path);
}

Json array_source(const std::string& format, const Json& trained, const NewData& given, SourceUse use) {
  const std::string inputs = with_member(given.path, trained, "inputs");
  const std::string labels = with_member(given.labels.value_or(split_array_path(given.path).file), trained, "labels");
  if (use == SourceUse::eval && !given.labels && split_array_path(labels).member.empty()) {
    refuse("{} holds only the inputs.\n  Name the labels too, as in --labels y.npy or --labels test.npz:y.",
           given.path);
  }
  return {{"format", format}, {"inputs", inputs}, {"labels", labels}};
}

Json describe_source(const SavedRun& saved, const NewData& given, SourceUse use) {
  Json source = data_section(saved).at("train");
  const std::string format = format_of_new_data(saved, given.path);
  if (!given.keep.empty() && format != "csv" && format != "edges") {
    refuse("--keep copies a column of a table or of a list of edges, but {} is read as {}. Remove it.", given.path,
           quote(format));
  }
  if (format == "npy" || format == "idx") return array_source(format, source, given, use);
  if (given.labels)
    refuse("--labels is for arrays, but {} is read as {}, which has its own.", given.path, quote(format));
  if (const Shape& image = saved.model.input().shape; format != source.at("format").get<std::string>()) {
    source = {{"format", "images"}, {"size", {image[1], image[2]}}, {"resize", std::min(image[1], image[2])}};
  }
  source[format == "cifar" ? "paths" : "path"] = fs::absolute(given.path);
  return source;
}

DataOptions options_for(const RunChoice& choice, const SavedRun& saved, const NewData& given, SourceUse use) {
  for (const std::string& path : {given.path, given.labels.value_or(given.path)}) {
    const fs::path file = split_array_path(path).file;
    if (std::error_code cause; !fs::exists(fs::status(file, cause)))
      refuse("cannot open {}: {}", file.string(), cause.message());
  }
  Json data = data_section(saved);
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

std::string format_of_new_data(const SavedRun& saved, const fs::path& path) {
  std::string trained = data_section(saved).at("train").at("format");
  const std::string extension = extension_of(split_array_path(path).file.string());
  const bool is_array = extension == ".npy" || extension == ".npz";
  // A table's columns and a graph's nodes are known by name, which an array does not have.
  if (trained == "csv" || trained == "edges") return trained;
  if (is_array && trained != "tokens") return "npy";
  if (trained == "synthetic" || trained == "api") return "npy";

  // Pixels from 0 to 1 are what an image file gives, too.
  const Shape& shape = saved.model.input().shape;
  const bool takes_pixels = (trained == "cifar" || saved.encoding.input_divisor != 1) && shape.size() == 3 &&
                            (shape[0] == 1 || shape[0] == 3);
  std::error_code unreadable;
  const bool is_pictures = is_image_name(path.string()) || (fs::is_directory(path, unreadable) && holds_images(path));
  return takes_pixels && is_pictures ? "images" : trained;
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
    const bool from_images = format_of_new_data(saved, given.path) == "images";
    data = open_like_training(data_options_on(world, options),
                              {.seed = options.seed,
                               .targets = target_request_of(options.loss),
                               .id_inputs = id_inputs,
                               .use = use,
                               .encoding = &saved.encoding,
                               .keep = given.keep},
                              spec, from_images && spec.input().shape.front() == 1);
    data->train = checked_against(saved.model, data->train);
    DataFacts facts = saved.model.data();
    facts.sample = data->train.spec();
    saved.model = fit_model(options, std::move(facts));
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
