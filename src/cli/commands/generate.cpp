#include "lockstep/generate/generate.hpp"

#include <unistd.h>

#include <cstdio>

#include "cli/commands.hpp"
#include "cli/job.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

struct Given {
  GenerateRequest request;
  std::optional<int64_t> max_tokens;
  std::optional<double> temperature;
};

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

ExitCode run_generate(const Given& given) {
  GenerateRequest request = given.request;
  request.max_tokens = given.max_tokens.value_or(request.max_tokens);
  request.sampling.temperature = given.temperature.value_or(request.sampling.temperature);
  const bool to_terminal = ::isatty(STDOUT_FILENO) != 0;
  return run_job({}, [&](const Environment& environment) {
    generate(environment, request,
             [&](std::string_view text) { print_now(to_terminal ? fit_for_terminal(text) : text); });
    return ExitCode::done;
  });
}

}  // namespace

Command generate_command() {
  const auto given = std::make_shared<Given>();
  GenerateRequest& request = given->request;
  return {.name = "generate",
          .summary = "Continue a text with a language model",
          .arguments = {run_argument(request.run.run),
                        {"--prompt", "The text to go on from; it may be empty", &request.prompt, "TEXT"},
                        {"--max-tokens", fmt::format("Stop after so many new tokens (default: {})", request.max_tokens),
                         &given->max_tokens, "N"},
                        {"--temperature", "Divides the scores; 0 is greedy (default: 1)", &given->temperature, "T"},
                        {"--top-k", "Draw only from the K likeliest tokens", &request.sampling.top_k, "K"},
                        {"--seed", "Another gives another text (default: the run's)", &request.seed, "N"},
                        {"--tokenizer", "A tokenizer's folder, for a run that has none", &request.tokenizer, "DIR"},
                        best_argument(request.run.best),
                        overrides_argument(request.run.overrides)},
          .examples = {R"(lockstep generate runs/gpt --prompt "ROMEO:" --temperature 0.8 --top-k 40)",
                       R"(lockstep generate runs/gpt --best --prompt "Once upon" --temperature 0 --max-tokens 50)"},
          .run = [given] { return run_generate(*given); }};
}

}  // namespace lockstep
