#include "data/augment/augment.hpp"
#include "lockstep/data/format.hpp"

namespace lockstep {
namespace {

const Format& choose_format(const Section& source) {
  return source.choice("format", formats(), {.help = "how the samples are stored", .selects_keys = true});
}

SourceOptions read_source(const Section& source, const Format& format, std::set<std::string>& left_open) {
  SourceOptions options = format.read_options(source);
  for (const std::string& key : format.preparation_keys) {
    if (!source.has(key)) left_open.insert(source.name() + "." + key);
  }
  return options;
}

// The ranges keep both within what a float holds.
Normalization read_normalization(const Section& normalize) {
  return {.mean = normalize.numbers("mean", {.help = "what to subtract from each channel", .min = -1e30, .max = 1e30}),
          .std = normalize.numbers("std", {.help = "what to divide each channel by", .min = 1e-30, .max = 1e30})};
}

}  // namespace

DataOptions read_data_options(const Section& data) {
  DataOptions options;
  const Section train = data.required_section("train", "the data to train on");
  options.format = &choose_format(train);
  const SourceOptions source = read_source(train, *options.format, options.left_open);
  options.train = source.open;
  options.names = source.names;
  if (const auto eval = data.optional_section("eval"))
    options.eval = read_source(*eval, choose_format(*eval), options.left_open).open;
  if (data.has("holdout")) {
    options.holdout = data.number(
        "holdout", {.help = "the fraction of data.train to evaluate on", .fallback = 0, .min = 0, .below = 1});
  }
  if (options.eval && options.holdout > 0) data.reject("holdout", "cannot be used with \"data.eval\". Remove one.");
  if (const auto normalize = data.optional_section("normalize")) options.normalize = read_normalization(*normalize);
  options.shuffle = data.flag("shuffle", true, "whether each epoch takes the samples in a new order");
  options.reading.skip_corrupt =
      data.choice("on_corrupt", {.help = "what to do with an image or a conversation that cannot be read",
                                 .fallback = "error",
                                 .choices = {"error", "skip"}}) == 1;
  options.reading.augment = read_augmentations(data);
  return options;
}

}  // namespace lockstep
