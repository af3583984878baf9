#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/setup/saved_run.hpp"

namespace lockstep {

struct Sampling {
  double temperature = 1;        ///< 0 always takes the likeliest token.
  std::optional<int64_t> top_k;  ///< Only so many of the likeliest tokens can be drawn.
};

struct GenerateRequest {
  RunChoice run;
  std::string prompt;
  int64_t max_tokens = 200;
  Sampling sampling;
  std::optional<int64_t> seed;           ///< By default the run's.
  std::optional<std::string> tokenizer;  ///< A folder, for a run that has none.
};

/// Collective: the leader hands `write` the prompt and then its continuation as it grows, always in whole UTF-8
/// characters.
void generate(const Environment& environment, const GenerateRequest& request,
              const std::function<void(std::string_view)>& write);

}  // namespace lockstep
