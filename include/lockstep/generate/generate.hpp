#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/setup/saved_run.hpp"

namespace lockstep {

struct GenerateRequest {
  static constexpr int64_t default_text_tokens = 200;
  static constexpr int64_t default_answer_tokens = 1024;

  RunChoice run;                      ///< Or a Hugging Face folder, or a hub name.
  std::optional<std::string> prompt;  ///< A text to go on from,
  std::optional<std::string> chat;    ///< or else a user's turn to answer.
  std::optional<std::string> system;  ///< In place of the chat template's own system prompt.
  std::optional<int64_t> max_tokens;
  std::optional<double> temperature;  ///< By default 1, or 0 for a chat that has neither `top_k` nor `seed`.
  std::optional<int64_t> top_k;
  std::optional<int64_t> seed;           ///< By default the run's.
  std::optional<std::string> tokenizer;  ///< A folder or a hub name, for a run that has none.
};

/// Collective: the leader hands `write` the prompt and then its continuation as it grows, or a chat's answer alone,
/// always in whole UTF-8 characters.
void generate(const Environment& environment, const GenerateRequest& request,
              const std::function<void(std::string_view)>& write);

}  // namespace lockstep
