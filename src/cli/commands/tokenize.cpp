#include "cli/commands.hpp"
#include "lockstep/core/hub.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/data/write_tokens.hpp"
#include "lockstep/system/machine.hpp"
#include "lockstep/system/say.hpp"

namespace lockstep {
namespace {

struct TokenizeArguments {
  std::vector<std::string> inputs;
  std::string out;
  std::optional<std::string> tokenizer;
  std::optional<std::string> field;
  std::optional<std::string> encoding;
};

ExitCode run_tokenize(const TokenizeArguments& arguments) {
  const std::string name = arguments.tokenizer.value_or("bytes");
  const auto files = [&] {
    return Tokenizer::read_files(hub::resolve({.name = name, .use = hub::Use::tokenizer}, "--tokenizer"));
  };
  const Tokenizer tokenizer = name == "bytes" ? Tokenizer() : Tokenizer(files(), name);
  const TokenizeResult result = write_tokens({.inputs = {arguments.inputs.begin(), arguments.inputs.end()},
                                              .out = arguments.out,
                                              .tokenizer = tokenizer,
                                              .field = arguments.field.value_or("text"),
                                              .encoding = arguments.encoding,
                                              .threads = requested_threads().value_or(usable_cores())});
  if (const auto loss = tokenizer.describe_loss()) say_warning(*loss);
  fmt::print(
      "Wrote {} from {}, with a vocabulary of {}. To train on them, set \"data.train\" to\n"
      "  {{\"format\": \"tokens\", \"path\": {}, \"tokenizer\": {}, \"context\": 256}}\n",
      count_of(result.tokens, "token"), count_of(result.documents, "document"), count_of(tokenizer.size(), "id"),
      quote(arguments.out), quote(name));
  return ExitCode::done;
}

}  // namespace

Command tokenize_command() {
  const auto given = std::make_shared<TokenizeArguments>();
  return {.name = "tokenize",
          .summary = "Turn text into a file of tokens, which training maps in place of loading it",
          .arguments = {{"INPUT", "Text files, JSON Lines files, or folders of them", &given->inputs},
                        {"--out", "The file to write: bare uint16 as nanoGPT's, or uint32 past 65,536 ids", &given->out,
                         "FILE"},
                        {"--tokenizer", "A hub name, or a folder with a Hugging Face tokenizer (default: bytes)",
                         &given->tokenizer, "MODEL"},
                        {"--field", "The key of the text in JSON Lines (default: text)", &given->field, "KEY"},
                        {"--encoding", "The encoding of the text, by any name that iconv knows (default: UTF-8)",
                         &given->encoding, "NAME"}},
          .examples = {"lockstep tokenize book.txt --out book.bin",
                       "lockstep tokenize corpus/ --tokenizer openai-community/gpt2 --out tokens/train.bin"},
          .run = [given] { return run_tokenize(*given); }};
}

}  // namespace lockstep
