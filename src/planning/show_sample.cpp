#include "lockstep/planning/show_sample.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "lockstep/core/text.hpp"
#include "lockstep/data/format.hpp"
#include "lockstep/io/text_content.hpp"
#include "lockstep/setup/preprocessing.hpp"
#include "lockstep/setup/warnings.hpp"
#include "lockstep/tokenizer/tokenizer.hpp"
#include "planning/start_checks.hpp"

namespace lockstep {
namespace {

constexpr std::string_view opening_mark = "⟦";
constexpr std::string_view closing_mark = "⟧";

struct ShownSample {
  int64_t id = 0;
  std::string place;
  bool is_held_out = false;
  std::vector<int32_t> ids;
  /// As transformers has them: a token's own id if the one before it is trained to predict it, and otherwise -100.
  std::vector<int32_t> labels;
  Json label;  ///< Of a sample that has one in place of those.

  bool is_trained(size_t token) const { return !labels.empty() && labels[token] >= 0; }
};

bool has_sample(const Dataset& data, int64_t id) {
  int64_t low = 0;
  for (int64_t high = data.size(); low < high;) {
    const int64_t middle = (low + high) / 2;
    if (data.sample_id(middle) < id) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low < data.size() && data.sample_id(low) == id;
}

Json label_of(const Dataset& data, std::span<const std::byte> target) {
  const Encoding& encoding = data.encoding();
  if (data.spec().target().dtype == DType::f32) {
    return (elements_of<float>(target).front() * encoding.target_scale) + encoding.target_offset;
  }
  const int32_t label = elements_of<int32_t>(target).front();
  return label >= 0 && label < std::ssize(encoding.class_names) ? Json(encoding.class_names[label]) : Json(label);
}

ShownSample read_shown_sample(const Dataset& data, int64_t id) {
  const SampleSpec& spec = data.spec();
  SampleArrays arrays(spec, 1);
  data.read(id, std::nullopt, arrays.sample(0));
  const std::span<const int32_t> input = elements_of<int32_t>(arrays.rows(0, 0, 1));
  ShownSample sample{.id = id,
                     .place = data.source().place_of(id),
                     .is_held_out = !has_sample(data, id),
                     .ids = {input.begin(), std::ranges::find(input, no_token)}};
  const std::span<const std::byte> target = arrays.rows(spec.target_index(), 0, 1);
  if (spec.target() != spec.input()) {
    sample.label = label_of(data, target);
    return sample;
  }
  constexpr auto untrained = static_cast<int32_t>(TargetRequest::default_ignore_index);
  sample.labels = {untrained};
  for (const int32_t next : elements_of<int32_t>(target).first(sample.ids.size())) {
    sample.labels.push_back(data.target_request().ignores(next) ? untrained : next);
  }
  // A piece of a longer text has a target for its last token too.
  if (sample.labels.back() == untrained) {
    sample.labels.pop_back();
  } else {
    sample.ids.push_back(sample.labels.back());
  }
  return sample;
}

/// A run of tokens may start or end within a character, and may hold what looks like a mark.
std::string escaped_for_show(std::string_view text) {
  std::string escaped;
  while (!text.empty()) {
    const std::string_view character = text.substr(0, utf8_length(text));
    if (character.empty()) {
      escaped += fmt::format("\\x{:02x}", static_cast<uint8_t>(text.front()));
    } else if (character == opening_mark || character == closing_mark) {
      escaped += character == opening_mark ? "\\u27e6" : "\\u27e7";
    } else {
      escaped += character;
    }
    text.remove_prefix(std::max<size_t>(character.size(), 1));
  }
  return printable(escaped);
}

std::string marked_text(const ShownSample& sample, const Encoding& encoding) {
  const Tokenizer tokenizer(encoding.files, "the tokenizer");
  const Screen screen(stdout);
  std::string text;
  for (size_t start = 0, end = 0; start < sample.ids.size(); start = end) {
    std::string run;
    for (; end < sample.ids.size() && sample.is_trained(end) == sample.is_trained(start); ++end) {
      const int32_t id = sample.ids[end];
      if (encoding.id_count == 0) {  // Nothing says how the text was tokenized.
        run += fmt::format("{}{}", end == 0 ? "" : " ", id);
      } else {
        run += end == 0 ? tokenizer.decode_first(id) : tokenizer.decode(std::span(&id, 1));
      }
    }
    run = escaped_for_show(run);
    text += sample.is_trained(start)
                ? screen.paint(Colour::green, fmt::format("{}{}{}", opening_mark, run, closing_mark))
                : run;
  }
  return text.ends_with('\n') ? text : text + '\n';
}

std::string sample_as_text(const ShownSample& sample, const Dataset& data) {
  const auto trained = std::ranges::count_if(sample.labels, [](int32_t label) { return label >= 0; });
  const std::string targets =
      sample.labels.empty() ? "with the label " + sample.label.dump(-1, ' ', false, Json::error_handler_t::replace)
                            : fmt::format("of which {} {} trained on{}", trained, trained == 1 ? "is" : "are",
                                          trained == 0 ? "" : ", as the brackets mark");
  const std::string heading =
      fmt::format("Sample {} of {}{} has {}, {}.{}", sample.id, data.source().info().inputs_name,
                  sample.place.empty() ? "" : ", " + sample.place + ",", count_of(std::ssize(sample.ids), "token"),
                  targets, sample.is_held_out ? " But it is held out, so this run only evaluates on it." : "");
  return printable(heading) + "\n\n" + marked_text(sample, data.encoding());
}

std::string sample_as_json(const ShownSample& sample) {
  Json shown{{"sample", sample.id}, {"held_out", sample.is_held_out}, {"input_ids", sample.ids}};
  if (!sample.place.empty()) shown["place"] = sample.place;
  if (sample.labels.empty()) {
    shown["label"] = sample.label;
  } else {
    shown["labels"] = sample.labels;
  }
  return shown.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace

std::string show_sample(const Environment& environment, const RunOptions& options, const ShowSampleRequest& request) {
  const RunSetup setup = open_training_setup(environment, options, request.fresh || is_in_use(environment, options));
  if (environment.world.is_leader()) tell_of(setup, environment.terminal);
  std::string shown;
  environment.world.together("reading the sample", [&] {
    const Dataset& data = setup.data.train;
    const SourceInfo& info = data.source().info();
    if (!options.data.format->holds_tokens && !data.spec().is_uneven()) {
      refuse("--show-sample shows the tokens of a text or a chat, but {} has none.", info.inputs_name);
    }
    if (request.id < 0 || request.id >= info.samples) {
      refuse("--show-sample is {}, but the samples of {} count from 0 to {}.", request.id, info.inputs_name,
             info.samples - 1);
    }
    const ShownSample sample = read_shown_sample(data, request.id);
    shown = request.json ? sample_as_json(sample) : sample_as_text(sample, data);
  });
  return shown;
}

}  // namespace lockstep
