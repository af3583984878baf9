#include "lockstep/core/hub.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <set>
#include <vector>

#include "lockstep/core/files.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view repository_prefix = "models--";
constexpr size_t max_listing_bytes = 64 << 20;

std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

bool is_of_a_word(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_'; }

/// As Python's expanduser and expandvars.
std::string expanded(std::string path) {
  if (path == "~" || path.starts_with("~/")) path.replace(0, 1, variable("HOME"));
  for (size_t at = 0; (at = path.find('$', at)) != std::string::npos; ++at) {
    const size_t braces = path[at + 1] == '{' ? 1 : 0;
    size_t end = at + 1 + braces;
    while (end < path.size() && is_of_a_word(path[end])) ++end;
    const std::string value = variable(path.substr(at + 1 + braces, end - (at + 1 + braces)));
    if (value.empty()) continue;
    path.replace(at, end + braces - at, value);
    at += value.size() - 1;
  }
  return path;
}

fs::path cache_folder() {
  const std::array<std::pair<const char*, const char*>, 4> places{{{"HF_HUB_CACHE", ""},
                                                                   {"HUGGINGFACE_HUB_CACHE", ""},
                                                                   {"HF_HOME", "/hub"},
                                                                   {"XDG_CACHE_HOME", "/huggingface/hub"}}};
  for (const auto& [name, below] : places) {
    if (const std::string folder = variable(name); !folder.empty()) return fs::absolute(expanded(folder) + below);
  }
  return variable("HOME") + "/.cache/huggingface/hub";
}

fs::path repository_folder(std::string_view name) {
  std::string folder = fmt::format("{}{}", repository_prefix, name);
  if (const size_t slash = folder.find('/'); slash != std::string::npos) folder.replace(slash, 1, "--");
  return cache_folder() / folder;
}

/// The object under `key` in a JSON file. Empty if any of that is amiss.
nlohmann::json object_in(const fs::path& file, const char* key) {
  const std::string text = is_there(file) ? read_file(file, max_listing_bytes, ExitCode::bad_input) : "";
  const auto content = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  return content.contains(key) && content.at(key).is_object() ? content.at(key) : nlohmann::json::object();
}

std::optional<fs::path> begun_snapshot(const Request& request) {
  const fs::path main = repository_folder(request.name) / "refs/main";
  std::string commit = request.commit.value_or("");
  if (!request.commit && is_there(main)) commit = read_file(main, max_listing_bytes, ExitCode::bad_input);
  commit.erase(commit.find_last_not_of(" \r\n") + 1);
  if (commit.empty() || !std::ranges::all_of(commit, is_of_a_word)) return std::nullopt;
  const fs::path folder = snapshot_folder(request.name, commit);
  return is_there(folder) ? std::optional(folder) : std::nullopt;
}

/// transformers fetches a tokenizer without its model, and the reverse, and a download may break off.
std::set<std::string> missing_files(const fs::path& snapshot, Use use) {
  // Newer clients keep the list of the commit's files.
  const nlohmann::json listed =
      object_in(snapshot.parent_path().parent_path() / "trees" / (snapshot.filename().string() + ".json"), "files");
  std::set<std::string> missing;
  const auto need_one_of = [&](std::initializer_list<const char*> files, bool is_usual) {
    if (std::ranges::any_of(files, [&](const char* file) { return is_there(snapshot / file); })) return;
    const auto* known = std::ranges::find_if(files, [&](const char* file) { return listed.contains(file); });
    if (known != files.end()) missing.insert(*known);
    if (listed.empty() && is_usual) missing.insert(*files.begin());
  };
  need_one_of({"tokenizer.json", "vocab.txt", "merges.txt"}, use == Use::tokenizer);
  need_one_of({"tokenizer_config.json"}, false);
  need_one_of({"chat_template.jinja"}, false);
  need_one_of({"config.json", "adapter_config.json"}, false);
  if (use == Use::tokenizer) return missing;
  need_one_of({"model.safetensors", "model.safetensors.index.json", "adapter_model.safetensors"}, true);
  for (const nlohmann::json& shard : object_in(snapshot / "model.safetensors.index.json", "weight_map")) {
    if (shard.is_string() && !is_there(snapshot / shard.get<std::string>())) missing.insert(shard.get<std::string>());
  }
  return missing;
}

/// Repositories hold their weights in several formats, and these take one.
std::vector<std::string> patterns_for(Use use) {
  std::vector<std::string> patterns{"*.json", "*.txt", "*.jinja"};
  if (use == Use::model) {
    patterns.insert(patterns.end(), {"model.safetensors", "model-*.safetensors", "adapter_model.safetensors"});
  }
  return patterns;
}

/// It says why it fails, and whatever it prints goes to stderr.
void run_fetcher(const std::string& fetcher, const Request& request) {
  std::vector<std::string> words{"sh", "-c",         fetcher + R"( "$@" >&2 </dev/null)",
                                 "sh", request.name, request.commit.value_or("main")};
  for (std::string& pattern : patterns_for(request.use)) words.push_back(std::move(pattern));
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  pid_t child = 0;
  if (::posix_spawn(&child, "/bin/sh", nullptr, nullptr, arguments.data(), environ) != 0) return;
  while (::waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace

bool is_name(std::string_view text) {
  const auto is_part = [](std::string_view part) {
    const auto is_allowed = [](char letter) { return is_of_a_word(letter) || letter == '-' || letter == '.'; };
    return !part.empty() && part.size() <= 96 && is_of_a_word(part.front()) && is_of_a_word(part.back()) &&
           std::ranges::all_of(part, is_allowed) && part.find("--") == std::string_view::npos &&
           part.find("..") == std::string_view::npos;
  };
  const size_t slash = text.find('/');
  return is_part(text.substr(0, slash)) && is_part(text.substr(slash + 1)) && !text.ends_with(".safetensors");
}

bool is_commit(std::string_view text) {
  return text.size() == 40 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

fs::path snapshot_folder(std::string_view name, std::string_view commit) {
  return repository_folder(name) / "snapshots" / commit;
}

std::optional<std::string> name_of(const fs::path& folder) {
  std::string name = folder.parent_path().parent_path().filename();
  if (folder.parent_path().filename() != "snapshots" || !name.starts_with(repository_prefix)) return std::nullopt;
  name.erase(0, repository_prefix.size());
  if (const size_t dashes = name.find("--"); dashes != std::string::npos) name.replace(dashes, 2, "/");
  return name;
}

std::optional<fs::path> find(const Request& request) {
  const std::optional<fs::path> snapshot = begun_snapshot(request);
  return snapshot && missing_files(*snapshot, request.use).empty() ? snapshot : std::nullopt;
}

std::optional<fs::path> find_or_fetch(const Request& request) {
  const std::string fetcher = variable("LOCKSTEP_FETCH");
  if (fetcher.empty()) return find(request);
  // Another rank may be in the middle of the download, when the snapshot can look whole. A cache may be read-only.
  std::optional<File> turn;
  std::error_code unwritable;
  fs::create_directories(cache_folder() / ".locks", unwritable);
  if (const fs::path lock =
          cache_folder() / ".locks" / (repository_folder(request.name).filename().string() + ".lockstep");
      ::access((is_there(lock) ? lock : lock.parent_path()).c_str(), W_OK) == 0) {
    turn.emplace(lock, O_RDWR | O_CREAT, ExitCode::bad_input);
    while (::flock(turn->descriptor(), LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  if (!find(request)) run_fetcher(fetcher, request);
  return find(request);
}

std::string describe_missing(const Request& request) {
  std::string command = "hf download " + request.name + (request.commit ? " --revision " + *request.commit : "");
  for (const std::string& pattern : patterns_for(request.use)) command += fmt::format(" --include '{}'", pattern);
  const std::string advice = "with the program that `pip install huggingface_hub` brings:\n    " + command;
  if (const std::optional<fs::path> snapshot = begun_snapshot(request)) {
    const std::set<std::string> missing = missing_files(*snapshot, request.use);
    return fmt::format("names {}, which is only partly in Hugging Face's cache: {} lacks {}.\n  Fetch the rest {}",
                       quote(request.name), snapshot->string(), join_words(std::vector(missing.begin(), missing.end())),
                       advice);
  }
  return fmt::format(
      "names {}, which is not there: neither as a folder, nor{} in Hugging Face's cache, {}.\n  Correct it, or fetch "
      "the model {}",
      quote(request.name), request.commit ? " at its revision" : "", cache_folder().string(), advice);
}

fs::path resolve(const Request& request, std::string_view subject) {
  if (is_there(request.name) || !is_name(request.name)) return request.name;
  if (const std::optional<fs::path> snapshot = find_or_fetch(request)) return *snapshot;
  refuse("{} {}", subject, describe_missing(request));
}

}  // namespace lockstep::hub
