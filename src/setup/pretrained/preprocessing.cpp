#include "lockstep/setup/preprocessing.hpp"

#include <algorithm>
#include <array>

#include "lockstep/checkpoint/run_folder.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/data/format.hpp"
#include "lockstep/data/inheritance.hpp"
#include "lockstep/data/pixel_scale.hpp"
#include "lockstep/setup/agreement.hpp"
#include "lockstep/setup/archive.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "setup/pretrained/description.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

ModelFiles files_of_initial_weights(const RunOptions& options, bool fresh, Listener& notices) try {
  const fs::path& original = *options.model.init_from;
  const std::optional<fs::path> copy = copy_of_initial_weights(options.run_dir);
  std::error_code absent;
  const bool is_gone = !fs::exists(original, absent);
  if (!copy || (fresh && !is_gone)) return read_model_files(original);
  if (options.data.begun_with || is_gone) return read_model_files(*copy);
  // Without a checkpoint, it depends on the run's rollbacks.
  const RunFolder folder({.path = options.run_dir, .fresh = fresh, .init_from = original}, notices);
  return read_model_files(*folder.initial_weights());
} catch (const Error& error) {
  fail(error.code(), "\"model.init_from\": {}", error.what());
}

/// Whether `normalize` takes some pixel from 0 to 1 well beyond -1 or 1.
bool spreads_beyond_1(const Json& normalize) {
  const Json& means = normalize.at("mean");
  const Json& deviations = normalize.at("std");
  const double mean = (means.is_array() ? means.at(0) : means).get<double>();
  return std::max(mean, 1 - mean) > 1.25 * (deviations.is_array() ? deviations.at(0) : deviations).get<double>();
}

bool is_for_pixels_to_255(const Json& normalize) {
  const auto is_large = [](const Json& value) { return value.get<double>() > far_above_one; };
  return std::ranges::any_of(std::array{"mean", "std"}, [&](const char* key) {
    return std::any_of(normalize.at(key).begin(), normalize.at(key).end(), is_large);
  });
}

Json for_pixels_to_1(Json normalize) {
  for (const char* key : {"mean", "std"}) {
    for (Json& value : normalize.at(key)) value = value.get<double>() / 255;
  }
  return normalize;
}

/// One value stands for all channels.
bool normalises_alike(const Json& a, const Json& b) {
  return std::ranges::all_of(std::array{"mean", "std"}, [&](const char* key) {
    const auto values = [&](const Json& normalize) {
      std::vector<Json> list(normalize.at(key).begin(), normalize.at(key).end());
      if (!list.empty() && std::ranges::count(list, list.front()) == std::ssize(list)) list.resize(1);
      return list;
    };
    return values(a) == values(b);
  });
}

/// Amends a resolved `data` section, and keeps an account of it.
class PreprocessingResolver {
 public:
  PreprocessingResolver(const RunOptions& options, Json data) : options_(options), data_(std::move(data)) {}

  void follow(const ModelFiles& files) {
    const Json config = Json::parse(files.config);
    const Preprocessing stated = preprocessing_in(config);
    const Format& format = *options_.data.format;
    refuse_other_kind(files, format, stated);
    follow_normalize(stated, config.contains("lockstep"));
    for (const auto& entry : stated.source_keys.items()) follow_key(entry.key(), entry.value());
    if (format.decodes_images) follow_crop(stated);
    if (!data_.contains("eval") || data_.at("eval").at("format") != data_.at("train").at("format")) return;
    for (const auto& entry : data_.at("train").items()) {
      const bool is_shared = format.decodes_images || stated.source_keys.contains(entry.key());
      if (is_shared && is_open("eval", entry.key())) data_.at("eval")[entry.key()] = entry.value();
    }
  }

  const Json& data() const { return data_; }
  const std::vector<Notice>& notices() {
    if (!taken_.empty()) notices_.insert(notices_.begin(), {.text = "Taken from model.init_from:" + taken_});
    return notices_;
  }

 private:
  bool is_open(const std::string& source, const std::string& key) const {
    return options_.data.left_open.contains("data." + source + "." + key);
  }

  PixelScale pixel_scale() const {
    return scale_of_inputs(
        options_.data,
        {.seed = options_.seed, .targets = options_.loss.targets, .id_inputs = options_.model.id_inputs});
  }

  void take(const std::string& key, Json& place, const Json& value) {
    place = value;
    taken_ += fmt::format("\n  {} = {}", key, value.dump());
  }

  void overrule(const std::string& key, const Json& given, const Json& stated) {
    notices_.push_back({.text = fmt::format("The config's {} is used, {}, though model.init_from has {}.", key,
                                            given.dump(), stated.dump())});
  }

  void refuse_other_kind(const ModelFiles& files, const Format& format, const Preprocessing& stated) const {
    for (const Format& needed : formats()) {
      if (&needed == &format || !files.others.contains(std::string(needed.names_file))) continue;
      refuse(
          "\"model.init_from\" knows its inputs by the names in {}, which data of the format {} does not have.\n"
          "  Give the data in the format {}. To load the weights as they lie, copy their file out of that folder.",
          needed.names_file, quote(format.name), quote(needed.name));
    }
    if (files.others.contains("preprocessor_config.json") && !stated.of_pixels && !data_.contains("normalize")) {
      refuse(
          "\"model.init_from\" has a preprocessor_config.json, which is not supported.\n  Give its mean and std as "
          "\"data.normalize\", and its size and resampling under \"data.train\".");
    }
  }

  void follow_normalize(const Preprocessing& stated, bool is_own) {
    if (data_.contains("normalize")) {
      const Json theirs = stated.normalize.is_null() ? Json{{"mean", {0}}, {"std", {1}}} : stated.normalize;
      if ((is_own || stated.of_pixels) && !normalises_alike(data_.at("normalize"), theirs)) {
        overrule("data.normalize", data_.at("normalize"), theirs);
      }
      return;
    }
    if (stated.of_pixels) return normalise_pixels(stated.normalize, pixel_scale());
    if (stated.normalize.is_null()) return;
    // Bytes are divided by 255 as they are read, which the floats of that model were not.
    const bool rescales = is_for_pixels_to_255(stated.normalize) && pixel_scale() == PixelScale::bytes;
    take("data.normalize", data_["normalize"], rescales ? for_pixels_to_1(stated.normalize) : stated.normalize);
  }

  void normalise_pixels(const Json& normalize, PixelScale inputs) {
    if (inputs == PixelScale::floats_to_255) {
      refuse(
          "\"model.init_from\" was trained on pixels from 0 to 1, but the floats of \"data.train\" go far beyond "
          "that.\n"
          "  Save them as uint8, divide them by 255, or give \"data.normalize\".");
    }
    if (inputs == PixelScale::floats_within_1 && (normalize.is_null() || spreads_beyond_1(normalize))) {
      refuse(
          "the floats of \"data.train\" lie between -1 and 1, which is not how \"model.init_from\" scales its pixels.\n"
          "  Save them as uint8, or from 0 to 1. To use them as they are, set \"data.normalize\" to {}.",
          R"({"mean": 0, "std": 1})");
    }
    if (inputs == PixelScale::bytes || inputs == PixelScale::floats_to_1) {
      if (!normalize.is_null()) take("data.normalize", data_["normalize"], normalize);
      return;
    }
    const std::string text =
        normalize.is_null()
            ? "data.train has negative values, though model.init_from was trained on pixels from 0 to 1."
            : fmt::format(
                  "data.train has negative values, so it is taken to be normalised already.\n"
                  "  If it is not, set data.normalize to that of model.init_from, {}.",
                  normalize.dump());
    notices_.push_back({.text = text, .warning = true});
  }

  void follow_key(const std::string& key, const Json& value) {
    Json& source = data_.at("train");
    if (is_open("train", key)) {
      if (key == "interpolation" && value != "bilinear" && value != "bicubic") {
        refuse(
            "\"model.init_from\" has the interpolation {}, which is not supported.\n  To use another, set "
            "\"data.train.interpolation\" to \"bilinear\" or \"bicubic\".",
            value.dump());
      }
      if (source.value(key, Json()) != value) take("data.train." + key, source[key], value);
    } else if (source.contains(key) && source.at(key) != value) {
      overrule("data.train." + key, source.at(key), value);
    }
  }

  void follow_crop(const Preprocessing& stated) {
    if (!stated.crop_pct) return;
    if (stated.crop_mode != "center" || *stated.crop_pct <= 0.001 || *stated.crop_pct > 1) {
      const Json crop{{"crop_mode", stated.crop_mode}, {"crop_pct", *stated.crop_pct}};
      if (!is_open("train", "resize")) return overrule("data.train.resize", data_.at("train").at("resize"), crop);
      refuse(
          "\"model.init_from\" has {}, but only a crop from the centre, without padding, is supported.\n  To use that, "
          "set \"data.train.resize\".",
          crop.dump());
    }
    const auto size = data_.at("train").at("size").get<std::array<double, 2>>();
    follow_key("resize", static_cast<int64_t>(std::ranges::min(size) / *stated.crop_pct));
  }

  const RunOptions& options_;
  Json data_;
  std::string taken_;
  std::vector<Notice> notices_;
};

/// Reads `data` as the config's own section, so that the folder's values pass the same checks.
void replace_data(RunOptions& options, const Json& data) {
  Json config = *options.config;
  const Config amended = Config::parse(Json{{"data", data}}.dump(), options.origin + ", with model.init_from's values");
  const DataOptions read = read_data_options(amended.root().section("data"));
  amended.finish();
  options.data.normalize = read.normalize;
  // A source that has not changed may be a program's own.
  if (data.at("train") != config.at("data").at("train")) options.data.train = read.train;
  if (data.value("eval", Json()) != config.at("data").value("eval", Json())) options.data.eval = read.eval;
  config.at("data") = amended.resolved().at("data");
  options.record(std::move(config));
}

std::vector<Notice> follow(RunOptions& options, const ModelFiles& files) try {
  PreprocessingResolver resolver(options, options.config->at("data"));
  resolver.follow(files);
  if (resolver.data() != options.config->at("data")) replace_data(options, resolver.data());
  if (options.model.init_from) {
    options.data.reading.inheritance = std::make_shared<const Inheritance>(
        Inheritance{.encoding = encoding_in(files), .outputs = options.model.outputs.value_or(0)});
  }
  return resolver.notices();
} catch (const Json::exception& problem) {
  refuse_description(options.model.init_from.value_or(""), problem);
}

}  // namespace

RunOptions with_preprocessing(const Environment& environment, RunOptions options, bool fresh) {
  World& world = environment.world;
  // Ranks with other types of model would not meet in the same collectives.
  require_same_config(world, options.resolved);
  options = with_archive(world, std::move(options), fresh);
  if (options.data.begun_with && options.data.begun_with->edition == 1) return options;
  constexpr std::string_view purpose = "reading the model's folder";
  std::string text;
  on_leader(world, purpose, [&] {
    text = to_text(options.model.init_from ? files_of_initial_weights(options, fresh, environment.terminal)
                                           : ModelFiles());
  });
  text = world.broadcast_text(text, purpose);
  world.together(purpose, [&] {
    for (const Notice& notice : follow(options, model_files_from(text, "rank 0's message"))) {
      if (world.is_leader()) environment.terminal.publish(notice);
    }
  });
  return options;
}

RunSetup open_training_setup(const Environment& environment, const RunOptions& options, bool fresh) {
  World& world = environment.world;
  return open_setup(world, with_preprocessing(environment, fresh ? options : as_resumed(world, options), fresh));
}

}  // namespace lockstep
