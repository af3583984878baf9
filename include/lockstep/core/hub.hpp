#pragma once

// Models of the Hugging Face hub, by name. lockstep reads the cache that huggingface_hub keeps, and never goes online
// itself. The Python package sets LOCKSTEP_FETCH to a command that does.

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep::hub {

/// What the caller reads of a model. Only those files must be there, or are fetched.
enum class Use { model, tokenizer };

struct Request {
  std::string name;
  std::optional<std::string> commit;  ///< By default that of the main branch, as the cache last saw it.
  Use use = Use::model;
};

/// Whether `text` has the form of a model's name, such as "gpt2" or "Qwen/Qwen3-0.6B". So has many a relative path.
bool is_name(std::string_view text);
bool is_commit(std::string_view text);

/// Where that commit's files are, or would be.
std::filesystem::path snapshot_folder(std::string_view name, std::string_view commit);
/// The model's name, if `folder` is one of its snapshots.
std::optional<std::string> name_of(const std::filesystem::path& folder);

/// The snapshot, if the cache holds all that is needed of it. Its folder is named after its commit.
std::optional<std::filesystem::path> find(const Request& request);
/// The same, after LOCKSTEP_FETCH has had its turn. The processes of one host take theirs one by one.
std::optional<std::filesystem::path> find_or_fetch(const Request& request);
/// Why nothing was found, with the command that fetches it. It goes on from a subject, as in `--from names ...`.
std::string describe_missing(const Request& request);

/// The name as a path, if that exists or it is no name, and otherwise its snapshot. `subject` is for a refusal, as in
/// "--from".
std::filesystem::path resolve(const Request& request, std::string_view subject);

}  // namespace lockstep::hub
