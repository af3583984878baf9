#include "data/chat/template_option.hpp"

#include "lockstep/io/text_content.hpp"
#include "lockstep/tokenizer/chat_template.hpp"

namespace lockstep::chat {
namespace {

std::string read_template(const std::filesystem::path& path, const std::string& section) {
  std::error_code absent;
  if (!std::filesystem::exists(path, absent)) {
    refuse("\"{}.chat_template\" names {}, which is not there.\n  Name a .jinja file, or a model's folder.", section,
           path.string());
  }
  if (std::filesystem::is_directory(path, absent)) {
    return ChatTemplate(Tokenizer::read_files(path), path.string()).source();
  }
  if (path.extension() == ".json") {
    const NamedFiles config{{"tokenizer_config.json", std::string(TextContent(FileContent(path), {}).text())}};
    return ChatTemplate(config, path.string()).source();
  }
  return std::string(TextContent(FileContent(path), {}).text());
}

}  // namespace

TemplateOption TemplateOption::read(const Section& source) {
  return {
      .section = source.name(),
      .path = source.optional_path(
          "chat_template", "a .jinja file, or the folder of a model with a chat template; by default, the tokenizer's"),
      .arguments = source.object("chat_template_kwargs", "variables for the template, such as enable_thinking"),
      .is_overridden = source.is_overridden("chat_template")};
}

void TemplateOption::store_in(NamedFiles& files) const {
  if (path) ChatTemplate::replace_in(files, read_template(*path, section));
  ChatTemplate::store_settings(files, arguments);
}

void TemplateOption::check_agrees_with(const NamedFiles& files, const SourceRequest& request) const {
  const ChatTemplate trained_with(files, "the run");
  const auto check = [&](std::string_view key, bool agrees) {
    if (agrees) return;
    refuse(
        "\"{}.{}\" is not what the model is trained with.\n  Set it as it was in \"data.train\", or train anew with "
        "--fresh.",
        section, key);
  };
  check("chat_template_kwargs",
        arguments.empty() || nlohmann::json(arguments) == nlohmann::json(trained_with.arguments()));
  // Only training minds if the file that a run's config names has changed since.
  const bool minds =
      is_overridden || request.reading.resumes || (section == "data.eval" && request.begun_with == nullptr);
  if (std::error_code absent; path && minds && std::filesystem::exists(*path, absent)) {
    check("chat_template", read_template(*path, section) == trained_with.source());
  }
}

}  // namespace lockstep::chat
