#include <array>

#include "data/augment/augment.hpp"
#include "data/formats.hpp"

namespace lockstep {
namespace {

struct Format {
  std::string_view name;
  SourceOpener (*read_options)(const Section& source);
};

// `api::Trainer` puts its program's samples in this one's place.
SourceOpener read_api_options(const Section& source) {
  return [key = source.name()](const SourceRequest&) -> OpenedSource {
    refuse("\"{}\" has the format \"api\", so only the program that made this run can read it", key);
  };
}

constexpr std::array formats{
    Format{"idx", read_idx_options},
    Format{"npy", read_npy_options},
    Format{"csv", read_csv_options},
    Format{"edges", read_edges_options},
    Format{"cifar", read_cifar_options},
    Format{"images", read_images_options},
    Format{"text", read_text_options},
    Format{"tokens", read_tokens_options},
    Format{"synthetic", read_synthetic_options},
    Format{"api", read_api_options},
};

/// By format, the keys that say how a sample is made, and not how one file is written.
constexpr auto preparation_keys = std::to_array<std::pair<std::string_view, const char*>>({
    {"images", "size"},
    {"images", "resize"},
    {"images", "interpolation"},
    {"csv", "missing"},
    {"csv", "missing_values"},
    {"csv", "case_sensitive"},
});

SourceOpener read_source(const Section& source, std::set<std::string>& left_open) {
  const Format& format = source.choice("format", formats, {.help = "how the samples are stored", .selects_keys = true});
  SourceOpener opener = format.read_options(source);
  for (const auto& [name, key] : preparation_keys) {
    if (name == format.name && !source.has(key)) left_open.insert(source.name() + "." + key);
  }
  return opener;
}

// The ranges keep both within what a float holds.
Normalization read_normalization(const Section& normalize) {
  return {.mean = normalize.numbers("mean", {.help = "what to subtract from each channel", .min = -1e30, .max = 1e30}),
          .std = normalize.numbers("std", {.help = "what to divide each channel by", .min = 1e-30, .max = 1e30})};
}

}  // namespace

DataOptions read_data_options(const Section& data) {
  DataOptions options;
  options.train = read_source(data.required_section("train", "the data to train on"), options.left_open);
  if (const auto eval = data.optional_section("eval")) options.eval = read_source(*eval, options.left_open);
  if (data.has("holdout")) {
    options.holdout =
        data.number("holdout", {.help = "the share of data.train to evaluate on", .fallback = 0, .min = 0, .below = 1});
  }
  if (options.eval && options.holdout > 0) data.reject("holdout", "cannot be used with \"data.eval\". Remove one.");
  if (const auto normalize = data.optional_section("normalize")) options.normalize = read_normalization(*normalize);
  options.shuffle = data.flag("shuffle", true, "whether each epoch takes the samples in a new order");
  options.reading.skip_corrupt = data.choice("on_corrupt", {.help = "what to do with an image that cannot be read",
                                                            .fallback = "error",
                                                            .choices = {"error", "skip"}}) == 1;
  options.reading.augment = read_augmentations(data);
  return options;
}

}  // namespace lockstep
