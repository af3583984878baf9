#include "lockstep/generate/generate.hpp"

#include <unistd.h>

#include <cstdio>

#include "cli/commands.hpp"
#include "cli/job.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

// A model may write anything, and a terminal would obey its control codes.
std::string fit_for_terminal(std::string_view text) {
  std::string shown;
  for (size_t end = 0; (end = text.find_first_of("\t\r")) != std::string_view::npos; text.remove_prefix(end + 1)) {
    shown += printable(text.substr(0, end)) + (text[end] == '\t' ? "\t" : "");
  }
  return shown + printable(text);
}

void print_now(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) < text.size() || std::fflush(stdout) != 0) {
    refuse("cannot write the text to standard output");
  }
}

ExitCode run_generate(const GenerateRequest& request) {
  const bool to_terminal = ::isatty(STDOUT_FILENO) != 0;
  return run_job({}, [&](const Environment& environment) {
    generate(environment, request,
             [&](std::string_view text) { print_now(to_terminal ? fit_for_terminal(text) : text); });
    return ExitCode::done;
  });
}

}  // namespace

Command generate_command() {
  const auto given = std::make_shared<GenerateRequest>();
  const std::string max_tokens_help =
      fmt::format("Stop after so many new tokens (default: {}, or {} with --chat)",
                  GenerateRequest::default_text_tokens, GenerateRequest::default_answer_tokens);
  return {
      .name = "generate",
      .summary = "Continue a text with a language model, or have it answer",
      .arguments =
          {{"RUN", "A run folder, one checkpoint's folder, a Hugging Face folder, or a hub name", &given->run.run},
           {"--prompt", "The text to go on from; it may be empty", &given->prompt, "TEXT", /*may_be_empty=*/true},
           {"--chat", "A user's turn, in the model's chat template; prints the answer alone", &given->chat, "TEXT",
            /*may_be_empty=*/true},
           {"--system", "The system prompt for --chat (default: the template's)", &given->system, "TEXT",
            /*may_be_empty=*/true},
           {"--max-tokens", max_tokens_help, &given->max_tokens, "N"},
           {"--temperature", "Divides the scores; 0 is greedy (default: 1, or 0 for --chat without --top-k and --seed)",
            &given->temperature, "T"},
           {"--top-k", "Draw only from the K likeliest tokens", &given->top_k, "K"},
           {"--seed", "Another gives another text (default: the run's)", &given->seed, "N"},
           {"--tokenizer", "A tokenizer's folder or hub name, for a run that has none", &given->tokenizer, "MODEL"},
           best_argument(given->run.best),
           overrides_argument(given->run.overrides)},
      .examples = {R"(lockstep generate runs/talks --chat "Where is my order?")",
                   R"(lockstep generate HuggingFaceTB/SmolLM2-135M-Instruct --chat "Where is my order?")",
                   R"(lockstep generate runs/gpt --prompt "ROMEO:" --temperature 0.8 --top-k 40)",
                   R"(lockstep generate runs/gpt --best --prompt "Once upon" --temperature 0 --max-tokens 50)"},
      .run = [given] { return run_generate(*given); }};
}

}  // namespace lockstep
