#include "cli/commands.hpp"
#include "cli/job.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/init/starter.hpp"
#include "lockstep/io/file_names.hpp"

namespace lockstep {
namespace {

struct InitArguments {
  std::string data;
  std::string out;
  std::optional<std::string> from;
  std::optional<std::string> chat_template;
  StarterRequest request;
};

ExitCode run_init(const InitArguments& arguments) {
  StarterRequest request = arguments.request;
  request.data.path = arguments.data;
  request.out = arguments.out;
  request.from = arguments.from;
  request.data.chat_template = arguments.chat_template;
  request.data.for_exported_model = arguments.from && extension_of(*arguments.from) == ".pt2";
  if (arguments.from && !request.data.for_exported_model) request.data.model_folder = *arguments.from;
  return run_job({}, [&](const Environment& environment) {
    print_result(environment.world, printable(write_starter(environment.world, request)));
    return ExitCode::done;
  });
}

}  // namespace

Command init_command() {
  const auto given = std::make_shared<InitArguments>();
  OutlineRequest& data = given->request.data;
  return {
      .name = "init",
      .summary = "Write a starting config for your data",
      .arguments = {{"DATA",
                     "A CSV file, a folder with a folder of images for each class, a text, chats, or a list of edges",
                     &given->data},
                    {"--out", "The config to write", &given->out, "FILE"},
                    {"--from", "A Hugging Face model, or your own as a .pt2 file (default: a small new one)",
                     &given->from, "MODEL"},
                    {"--label", "The column of a CSV file to predict (default: a guess)", &data.label, "COLUMN"},
                    {"--text", "The column of a CSV file that holds the texts to learn from (default: a guess)",
                     &data.text, "COLUMN"},
                    {"--no-text", "Learn from a CSV file's other columns, and not from its free text", &data.no_text},
                    {"--format", "csv, images, text, chat or edges (default: a guess)", &data.format, "NAME"},
                    {"--encoding", "The encoding of the text, by any name that iconv knows (default: UTF-8)",
                     &data.encoding, "NAME"},
                    {"--decimal", "The decimal mark of a CSV file, . or , (default: as its numbers show)",
                     &data.decimal, "MARK"},
                    {"--no-header", "The first line is a row or an edge like the others (default: a guess)",
                     &data.no_header},
                    {"--field", "The key of the text in JSON Lines (default: a guess)", &data.field, "KEY"},
                    {"--chat-template", "A .jinja file, or a model's folder or hub name (default: that of --from)",
                     &given->chat_template, "PATH"},
                    {"--force", "Replace the config if it is there", &given->request.overwrite}},
      .examples = {"lockstep init penguins.csv --label species --out penguins.json",
                   "lockstep init reviews.csv --from distilbert/distilbert-base-uncased --out reviews.json",
                   "lockstep init talks.jsonl --from HuggingFaceTB/SmolLM2-135M-Instruct --out talks.json",
                   "lockstep init pets/ --out pets.json", "lockstep init book.txt --out book.json"},
      .run = [given] { return run_init(*given); }};
}

}  // namespace lockstep
