#include "lockstep/guard/options.hpp"

namespace lockstep {
namespace {

GuardPolicy read_policy(const Section& section, std::string_view help) {
  return static_cast<GuardPolicy>(
      section.choice("action", {.help = help, .fallback = "recover", .choices = {"recover", "stop", "warn", "off"}}));
}

}  // namespace

GuardOptions read_guard_options(const Section& section) {
  constexpr GuardOptions defaults;
  const Section spike = section.section("spike");
  const Section stall = section.section("stall");
  return {
      .nonfinite = read_policy(section.section("nonfinite"), "what to do about a NaN or an infinity"),
      .spike = read_policy(spike, "what to do when the loss or the gradient leaps"),
      .stall = read_policy(stall, "what to do when the model has stopped learning"),
      .spike_factor = spike.number(
          "factor",
          {.help = "how many times its usual level a spike is", .fallback = defaults.spike_factor, .above = 1}),
      .stall_window = stall.integer("window", {.help = "how many steps of evidence a stall takes",
                                               .fallback = defaults.stall_window,
                                               .min = 1,
                                               .max = 1'000'000'000}),
      .max_skips = section.integer(
          "max_skips", {.help = "how many skips in a row end the skipping", .fallback = defaults.max_skips, .min = 1}),
      .max_skip_share =
          section.number("max_skip_share", {.help = "the fraction of the last 200 steps that may be skipped",
                                            .fallback = defaults.max_skip_share,
                                            .min = 0,
                                            .max = 1}),
      .max_rollbacks = section.integer(
          "max_rollbacks",
          {.help = "how often a run may be rolled back", .fallback = defaults.max_rollbacks, .min = 0})};
}

}  // namespace lockstep
