#include "model/presets/decoder/rope.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <string>

#include "model/layers/layers.hpp"

namespace lockstep::decoder {
namespace {

constexpr double usual_theta = 10000;
constexpr double full_turn = 2 * std::numbers::pi;
constexpr const char* original_key = "original_max_position_embeddings";

/// What a scaling starts from.
struct Unscaled {
  PretrainedConfig keys;
  double theta = 0;
  int64_t head_dim = 0;
  std::optional<int64_t> max_positions;

  double factor(std::optional<double> fallback = std::nullopt) const {
    return keys.number("factor", {.help = "by which the context is stretched", .fallback = fallback, .above = 0});
  }
  int64_t original_positions() const {
    return keys.integer(original_key, {.help = "the context before that; by default max_position_embeddings",
                                       .fallback = max_positions,
                                       .min = 2,
                                       .max = layers::max_size});
  }
  /// Without a factor, the two contexts give it.
  double factor_from(int64_t original) const {
    return factor(max_positions ? std::optional(static_cast<double>(*max_positions) / static_cast<double>(original))
                                : std::nullopt);
  }
  std::optional<double> attention_factor() const {
    return keys.optional_number("attention_factor", {.help = "of the cosines and sines", .above = 0});
  }
};

void scale_linearly(const Unscaled& from, Rope& rope) {
  const auto factor = static_cast<float>(from.factor());
  for (float& frequency : rope.frequencies) frequency /= factor;
}

void scale_dynamically(const Unscaled& from, Rope& rope) {
  from.factor();  // It acts only on longer contexts.
  rope.static_up_to = from.max_positions;
}

/// A frequency that is divided by `factor` at a `share` of 1, and as it was at 0.
float interpolated(float frequency, double factor, double share) {
  share = std::clamp(share, 0.0, 1.0);
  return static_cast<float>((frequency / factor * share) + (frequency * (1 - share)));
}

void scale_as_llama3(const Unscaled& from, Rope& rope) {
  const double factor = from.factor();
  const auto original = static_cast<double>(from.original_positions());
  const double low = from.keys.number(
      "low_freq_factor", {.help = "llama3: what turns less often in the original context is stretched", .above = 0});
  const double high =
      from.keys.number("high_freq_factor", {.help = "llama3: what turns more often is left alone", .above = 0});
  if (high < low) from.keys.model().reject("high_freq_factor", "is below low_freq_factor.");
  for (float& frequency : rope.frequencies) {
    const double turns = original * frequency / full_turn;
    frequency = interpolated(frequency, factor, (high - turns) / (high - low));
  }
}

void scale_as_yarn(const Unscaled& from, Rope& rope) {
  const int64_t original = from.original_positions();
  const double factor = from.factor_from(original);
  // transformers takes a 0 for an absent key.
  const auto read = [&](const char* key, std::string_view help, double otherwise) {
    const double value = from.keys.optional_number(key, {.help = help, .min = 0}).value_or(0);
    return value != 0 ? value : otherwise;
  };
  const auto pair_that_turns = [&](double turns) {
    return static_cast<double>(from.head_dim) * std::log(static_cast<double>(original) / (turns * full_turn)) /
           (2 * std::log(from.theta));
  };
  double low = pair_that_turns(read("beta_fast", "yarn: what turns more often is left alone; by default 32", 32));
  double high = pair_that_turns(read("beta_slow", "yarn: what turns less often is stretched; by default 1", 1));
  if (from.keys.flag("truncate", true, "yarn: whether those limits are rounded outwards")) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, static_cast<double>(from.head_dim - 1));
  const double ramp = high == low ? 0.001 : high - low;
  for (size_t pair = 0; pair < rope.frequencies.size(); ++pair) {
    rope.frequencies[pair] = interpolated(rope.frequencies[pair], factor, (static_cast<double>(pair) - low) / ramp);
  }

  const auto magnitude = [&](double weight) { return factor <= 1 ? 1 : (0.1 * weight * std::log(factor)) + 1; };
  const double above = read("mscale", "yarn: with mscale_all_dim, gives the default attention_factor", 0);
  const double below = read("mscale_all_dim", "yarn: see mscale", 0);
  rope.attention_factor =
      from.attention_factor().value_or(above != 0 && below != 0 ? magnitude(above) / magnitude(below) : magnitude(1));
}

void scale_as_longrope(const Unscaled& from, Rope& rope) {
  const int64_t original = from.original_positions();
  const double factor = from.factor_from(original);
  const auto read = [&](const char* key, std::string_view help) {
    std::vector<double> divisors = from.keys.numbers(key, {.help = help, .above = 0});
    if (divisors.size() != rope.frequencies.size()) {
      from.keys.model().reject(key, fmt::format("must be {} numbers, half of head_dim.", rope.frequencies.size()));
    }
    divisors.resize(rope.frequencies.size(), 1);
    return divisors;
  };
  const std::vector<double> divisors = read("short_factor", "longrope: divides each frequency");
  read("long_factor", "longrope: the same beyond the original context");
  for (size_t pair = 0; pair < divisors.size(); ++pair) rope.frequencies[pair] /= static_cast<float>(divisors[pair]);
  rope.attention_factor = from.attention_factor().value_or(
      factor <= 1 ? 1 : std::sqrt(1 + (std::log(factor) / std::log(static_cast<double>(original)))));
  rope.static_up_to = original;
}

struct Scaling {
  std::string_view name;
  void (*apply)(const Unscaled&, Rope&);
};

constexpr auto scalings = std::to_array<Scaling>({
    {"default", [](const Unscaled&, Rope&) {}},
    {"linear", scale_linearly},
    {"dynamic", scale_dynamically},
    {"llama3", scale_as_llama3},
    {"yarn", scale_as_yarn},
    {"longrope", scale_as_longrope},
});

}  // namespace

Rope read_rope(const PretrainedConfig& keys, int64_t head_dim, std::optional<int64_t> max_positions) {
  const std::optional<PretrainedConfig> nested = keys.optional_section("rope_parameters");
  if (nested) {
    for (const char* key : {"rope_theta", "rope_scaling"})
      keys.model().forbid(key, "belongs in \"model.rope_parameters\".");
  }
  const PretrainedConfig parameters = nested ? *nested : keys.section("rope_scaling");
  const double theta = nested.value_or(keys).number(
      "rope_theta", {.help = "the base of the rotary frequencies", .fallback = usual_theta, .above = 1, .max = 1e30});
  const bool is_old = !parameters.model().has("rope_type") && parameters.model().has("type");
  const Scaling& scaling = parameters.choice(
      is_old ? "type" : "rope_type", scalings,
      {.help = is_old ? "the older name of rope_type" : "how the frequencies are scaled", .fallback = "default"});

  Rope rope{.type = scaling.name};
  // In floats, as transformers has them: at position 100,000, the last bit of a frequency is 0.01 of an angle.
  for (int64_t element = 0; element < head_dim; element += 2) {
    const float exponent = static_cast<float>(element) / static_cast<float>(head_dim);
    rope.frequencies.push_back(1 / std::pow(static_cast<float>(theta), exponent));
  }
  scaling.apply({.keys = parameters, .theta = theta, .head_dim = head_dim, .max_positions = max_positions}, rope);
  return rope;
}

Json rope_parameters_in(const Json& keys) {
  const char* place = keys.value("rope_scaling", Json()).empty() ? "rope_parameters" : "rope_scaling";
  const Json given = keys.value(place, Json());
  Json parameters = Json::object();
  if (!given.is_null() && !given.is_object()) refuse("{}", holds_unsupported(place, given));
  for (const auto& entry : given.items()) {
    // An object would be the parameters of one kind of layer.
    if (entry.value().is_object()) refuse("{}", holds_unsupported(place, given));
    if (!entry.value().is_null()) parameters[entry.key()] = entry.value();
  }
  const auto by_default = [&](const char* key, const Json& value) {
    if (!parameters.contains(key) && !value.is_null()) parameters[key] = value;
  };
  by_default("rope_type", parameters.value("type", Json("default")));
  parameters.erase("type");
  by_default("rope_theta", keys.value("rope_theta", Json()));
  by_default("rope_theta", usual_theta);
  by_default("partial_rotary_factor", keys.value("partial_rotary_factor", Json()));
  // transformers lets this one override the parameter.
  if (!keys.value(original_key, Json()).is_null()) parameters[original_key] = keys.at(original_key);
  return parameters;
}

void set_rope_keys(Json& keys, const Json& parameters) {
  keys["rope_parameters"] = parameters;
  keys["rope_theta"] = parameters.at("rope_theta");
  keys["rope_scaling"] = parameters.at("rope_type") == "default" ? Json() : parameters;
  if (keys.at("rope_scaling").is_object()) keys["rope_scaling"].erase("rope_theta");
  keys.erase(original_key);
}

}  // namespace lockstep::decoder
