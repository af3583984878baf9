// Data that is a function of the seed and the sample's id, and so takes no memory. The seed alone fixes what there is
// to learn, and evaluation draws other samples of it.

#include <algorithm>
#include <array>
#include <bit>

#include "data/formats.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/core/random.hpp"

namespace lockstep {
namespace {

// Labels go round in turn, so the first this many samples have every label.
constexpr int64_t most_classes = 1'000'000;

enum class Draws : uint64_t { class_centres = 0, train_samples = 1, eval_samples = 2 };

uint64_t draws_key(const SourceRequest& request, Draws draws) {
  return random_bits(random_key(request.seed, RandomPurpose::synthetic_data), static_cast<uint64_t>(draws));
}

uint64_t samples_key(const SourceRequest& request) {
  return draws_key(request, request.use != SourceUse::train ? Draws::eval_samples : Draws::train_samples);
}

SourceInfo describe(const std::string& task, int64_t samples, const SampleSpec& spec, const SourceRequest& request) {
  const std::string recipe = fmt::format("{} {} {}", task, samples, to_string(spec.input()));
  const std::string name = request.use != SourceUse::train ? "the synthetic data.eval" : "the synthetic data.train";
  return {.samples = samples,
          .spec = spec,
          .fingerprint = hash_bytes(std::as_bytes(std::span(recipe)), samples_key(request)),
          .inputs_name = name,
          .targets_name = name,
          .representative_samples = most_classes};
}

/// Each class is a random point, and a sample is its class's point plus noise of half that spread.
/// Every input value has mean 0 and variance 1.
class ClassesSource : public SampleSource {
 public:
  ClassesSource(int64_t samples, const Shape& shape, int64_t classes, const SourceRequest& request)
      : info_(describe(fmt::format("{} classes", classes), samples,
                       input_and_target({.shape = shape}, {.dtype = DType::i32}), request)),
        classes_(classes),
        centres_key_(draws_key(request, Draws::class_centres)),
        samples_key_(samples_key(request)) {}

  const SourceInfo& info() const override { return info_; }

  void read(int64_t id, SampleKey /*key*/, SampleBuffers fields) const override {
    if (!fields[1].empty()) elements_of<int32_t>(fields[1]).front() = label(id);
    const std::span<float> input = elements_of<float>(fields[0]);
    // The mean of 2a + b for uniform bytes a and b, and one over its standard deviation, √(5 · (256² - 1) / 12).
    constexpr float mean = 382.5F;
    constexpr float scale = 1 / 165.2460F;
    const uint64_t centre_key = random_bits(centres_key_, label(id));
    const uint64_t noise_key = random_bits(samples_key_, id);
    for (size_t start = 0; start < input.size(); start += block_size) {
      const Block centre = random_block(centre_key, start / block_size);
      const Block noise = random_block(noise_key, start / block_size);
      const std::span<float> values = input.subspan(start, std::min(block_size, input.size() - start));
      for (size_t i = 0; i < values.size(); ++i) {
        values[i] = (static_cast<float>((2 * centre[i]) + noise[i]) - mean) * scale;
      }
    }
  }

 private:
  // A byte for each value makes one hash serve eight, which keeps generation a small part of a step.
  static constexpr size_t block_size = 128;
  using Block = std::array<uint8_t, block_size>;

  static Block random_block(uint64_t key, size_t block) {
    std::array<uint64_t, block_size / sizeof(uint64_t)> words{};
    for (size_t i = 0; i < words.size(); ++i) words[i] = random_bits(key, (block * words.size()) + i);
    return std::bit_cast<Block>(words);
  }

  int32_t label(int64_t id) const { return static_cast<int32_t>(id % classes_); }

  SourceInfo info_;
  int64_t classes_;
  uint64_t centres_key_;
  uint64_t samples_key_;
};

/// y = 2x + 10 + 0.33·noise, where x and the noise are standard normal.
class LineSource : public SampleSource {
 public:
  LineSource(int64_t samples, const SourceRequest& request)
      : info_(describe("line", samples, input_and_target({.shape = {1}}, {.shape = {1}}), request)),
        samples_key_(samples_key(request)) {}

  const SourceInfo& info() const override { return info_; }

  void read(int64_t id, SampleKey /*key*/, SampleBuffers fields) const override {
    if (!fields[0].empty()) elements_of<float>(fields[0]).front() = static_cast<float>(x(id));
    if (!fields[1].empty())
      elements_of<float>(fields[1]).front() = static_cast<float>((2 * x(id)) + 10 + (0.33 * noise(id)));
  }

 private:
  double x(int64_t id) const { return random_normal(random_bits(samples_key_, id), 0); }
  double noise(int64_t id) const { return random_normal(random_bits(samples_key_, id), 1); }

  SourceInfo info_;
  uint64_t samples_key_;
};

/// A chain in which each token is a fixed distance on from the one before, except that one in eight is random.
class TokensSource : public SampleSource {
 public:
  TokensSource(int64_t samples, const TensorType& tokens, int64_t vocabulary, const SourceRequest& request)
      : info_(describe(fmt::format("{} tokens", vocabulary), samples, input_and_target(tokens, tokens, vocabulary),
                       request)),
        vocabulary_(vocabulary),
        distance_(1 + (draws_key(request, Draws::class_centres) % (vocabulary_ - 1))),
        samples_key_(samples_key(request)) {
    info_.representative_samples = divide_up(most_classes, tokens.elements());
    info_.encoding.id_count = vocabulary;
  }

  const SourceInfo& info() const override { return info_; }
  void read(int64_t id, SampleKey /*key*/, SampleBuffers fields) const override {
    walk(id, 0, elements_of<int32_t>(fields[0]));
    walk(id, 1, elements_of<int32_t>(fields[1]));
  }

 private:
  void walk(int64_t id, size_t first, std::span<int32_t> tokens) const {
    const uint64_t key = random_bits(samples_key_, id);
    uint64_t token = 0;
    for (size_t place = 0; place < first + tokens.size(); ++place) {
      const uint64_t draw = random_bits(key, place);
      token = (place == 0 || draw % 8 == 0 ? draw / 8 : token + distance_) % vocabulary_;
      if (place >= first) tokens[place - first] = static_cast<int32_t>(token);
    }
  }

  SourceInfo info_;
  uint64_t vocabulary_;
  uint64_t distance_;
  uint64_t samples_key_;
};

SourceOpener read_classes_options(const Section& source, int64_t samples) {
  const Shape shape = source.integers("shape", {.help = "the shape of one input", .fallback = Shape{16}, .min = 1});
  const int64_t classes =
      source.integer("classes", {.help = "the number of classes", .fallback = 10, .min = 2, .max = most_classes});
  return [samples, shape, classes, name = source.name()](const SourceRequest& request) {
    if (request.targets.wants_values()) {
      refuse("\"{}.task\" is \"classes\", but the loss predicts numbers.\n  Set \"loss.type\" to \"cross_entropy\".",
             name);
    }
    return OpenedSource{.source = std::make_shared<ClassesSource>(samples, shape, classes, request)};
  };
}

SourceOpener read_line_options(const Section& source, int64_t samples) {
  if (source.integers("shape", {.help = "the shape of one input", .fallback = Shape{1}}) != Shape{1}) {
    source.reject("shape", "must be [1] for the task \"line\", whose input is one number.");
  }
  return [samples, name = source.name()](const SourceRequest& request) {
    if (request.targets.wants_classes() || request.targets.probabilities) {
      refuse("\"{}.task\" is \"line\", but the loss predicts classes.\n  Set \"loss.type\" to \"mse\".", name);
    }
    return OpenedSource{.source = std::make_shared<LineSource>(samples, request)};
  };
}

SourceOpener read_chain_options(const Section& source, int64_t samples) {
  const Shape shape = source.integers(
      "shape", {.help = "the tokens in one sample", .fallback = Shape{32}, .length = 1, .min = 1, .max = 1 << 24});
  const int64_t vocabulary =
      source.integer("classes", {.help = "the size of the vocabulary", .fallback = 256, .min = 2, .max = most_classes});
  return [samples, shape, vocabulary, name = source.name()](const SourceRequest& request) {
    if (request.targets.wants_values()) {
      refuse("\"{}.task\" is \"tokens\", but the loss predicts numbers.\n  Set \"loss.type\" to \"cross_entropy\".",
             name);
    }
    const TensorType tokens{.shape = shape, .dtype = DType::i32};
    return OpenedSource{.source = std::make_shared<TokensSource>(samples, tokens, vocabulary, request)};
  };
}

struct SyntheticTask {
  std::string_view name;
  SourceOpener (*read_options)(const Section& source, int64_t samples);
};

constexpr std::array tasks{SyntheticTask{"classes", read_classes_options}, SyntheticTask{"line", read_line_options},
                           SyntheticTask{"tokens", read_chain_options}};

SourceOptions read_synthetic_options(const Section& source) {
  const SyntheticTask& task =
      source.choice("task", tasks, {.help = "what to generate", .fallback = "classes", .selects_keys = true});
  const int64_t samples =
      source.integer("samples", {.help = "how many samples", .fallback = 10'000, .min = 1, .max = 1'000'000'000'000});
  return {.open = [open = task.read_options(source, samples)](const SourceRequest& request) {
    OpenedSource opened = open(request);
    opened.may_have_duplicates = false;
    return opened;
  }};
}

}  // namespace

Format synthetic_format() {
  return {.name = "synthetic",
          .read_options = read_synthetic_options,
          .is_standardized = true,
          .model_use = ModelUse::export_weights};
}

}  // namespace lockstep
