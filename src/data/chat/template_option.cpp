#include "data/chat/template_option.hpp"

#include "lockstep/core/hub.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/io/text_content.hpp"
#include "lockstep/tokenizer/chat_template.hpp"

namespace lockstep::chat {
namespace {

/// Whether what the user wrote, which as a path is `path`, is rather a model such as "Qwen/Qwen3-0.6B".
bool means_hub_name(const std::string& written, const std::filesystem::path& path) {
  std::error_code absent;
  return hub::is_name(written) && path.extension() != ".jinja" && path.extension() != ".json" &&
         !std::filesystem::exists(std::filesystem::absolute(path).parent_path(), absent);
}

std::string read_template(const std::filesystem::path& given, const std::string& section) {
  const std::string key = quote(section + ".chat_template");
  const std::filesystem::path path =
      means_hub_name(given, given) ? hub::resolve({.name = given, .use = hub::Use::tokenizer}, key) : given;
  std::error_code absent;
  if (!std::filesystem::exists(path, absent)) {
    refuse("{} names {}, which is not there.\n  Name a .jinja file, or a model's folder or hub name.", key,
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
  constexpr std::string_view help =
      "a .jinja file, or the folder or hub name of a model with a chat template; by default, the tokenizer's";
  const std::string written = source.optional_text("chat_template", help).value_or("");
  std::optional<std::filesystem::path> path = source.optional_path("chat_template", help);
  // Read last, so that the resolved config keeps the name.
  if (path && means_hub_name(written, *path)) path = source.optional_text("chat_template", help);
  return {.section = source.name(),
          .path = path,
          .arguments = source.object("chat_template_kwargs", "variables for the template, such as enable_thinking"),
          .is_overridden = source.is_overridden("chat_template")};
}

void TemplateOption::store_in(NamedFiles& files, const std::string& date) const {
  if (path) ChatTemplate::replace_in(files, read_template(*path, section));
  ChatTemplate::store_settings(files, arguments, date);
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
  if (!path || !minds) return;
  // A run has its own copy, and the hub's cache may have moved on or be gone.
  std::error_code absent;
  if (means_hub_name(*path, *path) ? !request.reading.resumes : std::filesystem::exists(*path, absent)) {
    check("chat_template", read_template(*path, section) == trained_with.source());
  }
}

}  // namespace lockstep::chat
