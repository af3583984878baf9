#include "data/text/tokenizer_option.hpp"

#include <nlohmann/json.hpp>

#include "lockstep/core/files.hpp"
#include "lockstep/core/hub.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/tokenizer/files.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr size_t largest_config = size_t{64} << 20U;

Encoding bytes_encoding() { return {.id_count = Tokenizer().size()}; }

Encoding encoding_in(const fs::path& folder) {
  Encoding encoding{.files = Tokenizer::read_files(folder)};
  encoding.id_count = Tokenizer(encoding.files, folder.string()).size();
  return encoding;
}

std::optional<std::string_view> difference(const Encoding& one, const Encoding& other) {
  if (one.id_count != other.id_count) return "its vocabulary";
  if (one.files == other.files) return std::nullopt;
  return Tokenizer(one.files, "the tokenizer").difference_from(Tokenizer(other.files, "the tokenizer"));
}

/// The folder that describes these weights. Files beside a file of another name may be about anything.
std::optional<fs::path> folder_of(const fs::path& weights) {
  std::error_code absent;
  if (fs::is_directory(weights, absent)) return weights;
  return weights.filename() == "model.safetensors" ? std::optional(weights.parent_path()) : std::nullopt;
}

/// Null if the file or the value is not there.
nlohmann::json value_in(const fs::path& file, const char* pointer) {
  if (!is_listed(file)) return nullptr;
  const auto content = nlohmann::json::parse(read_file(file, largest_config, ExitCode::bad_input), nullptr,
                                             /*allow_exceptions=*/false);
  const nlohmann::json::json_pointer place(pointer);
  return content.contains(place) && content.at(place).is_primitive() ? content.at(place) : nullptr;
}

/// The tokenizer of a Hugging Face model, of an export or of a checkpoint.
std::optional<Encoding> held_by(const fs::path& folder) {
  if (Tokenizer::is_in(folder)) return encoding_in(folder);
  const bool is_of_bytes = value_in(folder / tokenizers::model_config_file, "/lockstep/data/tokenizer") == "bytes" ||
                           value_in(folder / "encoding.json", "/id_count") == Tokenizer().size();
  return is_of_bytes ? std::optional(bytes_encoding()) : std::nullopt;
}

/// For weights that come without their tokenizer. A vocabulary is often padded to a round size, but never doubled.
bool could_be_for(int64_t ids, int64_t vocabulary, const std::optional<fs::path>& folder) {
  const nlohmann::json end = folder ? value_in(*folder / tokenizers::model_config_file, "/eos_token_id") : nullptr;
  return vocabulary <= 2 * ids && !(end.is_number_integer() && end >= ids && end < vocabulary);
}

}  // namespace

TokenizerOption::TokenizerOption(const Section& source)
    : key_(source.name() + ".tokenizer"), is_overridden_(source.is_overridden("tokenizer")) {
  constexpr std::string_view help =
      "\"bytes\", a hub name, or a folder with a Hugging Face tokenizer; by default, model.init_from's";
  const std::optional<std::string> given = source.optional_text("tokenizer", help);
  bytes_ = given == "bytes";
  if (!source.has_text("tokenizer") || bytes_) return;
  if (hub::is_name(*given) && !is_there(source.optional_path("tokenizer", help).value_or(""))) {
    hub_name_ = source.optional_text("tokenizer", help);  // Read last, so that the resolved config keeps the name.
  } else {
    folder_ = source.file("tokenizer", help);
  }
}

std::string TokenizerOption::shown() const { return quote(folder_ ? folder_->string() : hub_name_.value_or("bytes")); }

std::optional<Encoding> TokenizerOption::named() const {
  if (bytes_) return bytes_encoding();
  if (hub_name_) {
    const hub::Request request{.name = *hub_name_, .use = hub::Use::tokenizer};
    if (const std::optional<fs::path> snapshot = hub::find_or_fetch(request)) return encoding_in(*snapshot);
    refuse("\"{}\" {}", key_, hub::describe_missing(request));
  }
  return folder_ ? std::optional(encoding_in(*folder_)) : std::nullopt;
}

void TokenizerOption::check_names(const Encoding& trained_with) const {
  if (!bytes_ && !hub_name_ && !(folder_ && is_there(*folder_))) return;
  // A run of edition 1 took only a part of what its folder says.
  if (trained_with.edition == 1 && !bytes_ && !trained_with.files.empty()) return;
  if (const auto part = difference(*named(), trained_with)) {
    refuse(
        "\"{}\" is not the tokenizer that the model is trained with: it differs in {}.\n  Name that one, of which "
        "a run's checkpoints keep a copy, or train anew with --fresh.",
        key_, *part);
  }
}

Encoding TokenizerOption::for_new_run(const ReadingOptions& reading, bool is_text) const {
  const std::optional<Encoding> given = named();
  Encoding chosen = given.value_or(is_text ? bytes_encoding() : Encoding{});
  if (!reading.model_folder) return chosen;

  const std::optional<fs::path> folder = folder_of(*reading.model_folder);
  if (const std::optional<Encoding> held = folder ? held_by(*folder) : std::nullopt) {
    if (const auto part = given ? difference(*given, *held) : std::nullopt) {
      refuse(
          "\"{}\" is {}, but the weights in \"model.init_from\" were trained with {}, which differs in {}.\n"
          "  Remove \"{}\" to use that one.{}",
          key_, shown(), held->files.empty() ? "bytes" : "the tokenizer in " + folder->string(), *part, key_,
          is_text ? "" : " Tokenize the text again with it, too.");
    }
    return *held;
  }
  if (chosen.id_count == 0) return chosen;
  if (folder && chosen.files.empty()) Tokenizer::check_has_no_other_kind(*folder);
  const int64_t vocabulary = reading.model_vocabulary.value_or(chosen.id_count);
  if (given ? !could_be_for(chosen.id_count, vocabulary, folder) : vocabulary != chosen.id_count) {
    refuse(
        "the weights in \"model.init_from\" are for a tokenizer of {}, not for {} of {}.\n"
        "  Set \"{}\" to a folder with the model's own tokenizer.",
        count_of(vocabulary, "id"), chosen.files.empty() ? "bytes, a tokenizer" : shown() + ", one",
        count_of(chosen.id_count, "id"), key_);
  }
  return chosen;
}

Encoding TokenizerOption::encoding(const SourceRequest& request) const {
  const Encoding* known = request.encoding != nullptr ? request.encoding : request.begun_with;
  if (known == nullptr) return for_new_run(request.reading, /*is_text=*/false);
  if (known->id_count == 0) return named().value_or(*known);
  // Only training minds if the folder that a run's config names has changed since.
  const bool starts = request.begun_with == nullptr && key_ == "data.eval.tokenizer";
  // A run has its own copy, and the hub's cache may have moved on or be gone.
  const bool is_settled = hub_name_ && request.reading.resumes;
  if (!is_settled && (is_overridden_ || starts || request.reading.resumes)) check_names(*known);
  return *known;
}

Encoding TokenizerOption::encoding_for_text(const SourceRequest& request) const {
  if (request.encoding == nullptr && request.begun_with == nullptr) return for_new_run(request.reading, true);
  Encoding known = encoding(request);
  return known.id_count == 0 && request.encoding == nullptr ? bytes_encoding() : known;
}

}  // namespace lockstep
