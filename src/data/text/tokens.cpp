#include <sys/resource.h>

#include <algorithm>

#include "data/formats.hpp"
#include "data/text/shard.hpp"
#include "data/text/shard_check.hpp"
#include "data/text/token_source.hpp"
#include "data/text/tokenizer_option.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/io/folder.hpp"
#include "lockstep/tokenizer/tokenizer.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

/// Whether `word` stands in `name` with no letter on either side.
bool has_word(std::string_view name, std::string_view word) {
  const auto is_letter = [&](size_t at) { return at < name.size() && std::isalpha(static_cast<uint8_t>(name[at])); };
  for (size_t at = name.find(word); at != std::string_view::npos; at = name.find(word, at + 1)) {
    if (!is_letter(at - 1) && !is_letter(at + word.size())) return true;
  }
  return false;
}

bool is_for_validation(std::string_view name) {
  return has_word(name, "val") || has_word(name, "valid") || has_word(name, "validation");
}

/// nanoGPT and llm.c put training and validation shards in one folder, and tell them apart by name.
std::vector<std::string> shards_in(const fs::path& folder, SourceUse use, std::vector<Notice>& notices) {
  std::vector<std::string> names = list_folder(folder).files;
  std::erase_if(names, [](const auto& name) { return extension_of(name) != ".bin" && extension_of(name) != ".npy"; });
  if (names.empty()) refuse("{} has no .bin or .npy file of tokens. `lockstep tokenize` writes one.", folder.string());

  const auto is_wanted = [&](const std::string& name) {
    return use == SourceUse::train ? has_word(name, "train") : is_for_validation(name);
  };
  if (std::ranges::none_of(names, is_wanted)) return names;
  if (const auto others = static_cast<int64_t>(std::erase_if(names, std::not_fn(is_wanted)))) {
    notices.push_back({.text = fmt::format("{}: leaving out {} without \"{}\" in the name", folder.string(),
                                           count_of(others, "shard"), use == SourceUse::train ? "train" : "val")});
  }
  return names;
}

// Each shard stays open, and a large corpus has more of them than the usual soft limit of 1,024.
void allow_many_open_files() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  (void)setrlimit(RLIMIT_NOFILE, &limit);  // If this fails, opening a shard says why.
}

TokenStream open_shards(const std::vector<fs::path>& paths, SourceUse use, size_t width, std::vector<Notice>& notices) {
  allow_many_open_files();
  TokenStream stream{.name = paths.front().string()};
  if (paths.size() > 1) stream.name += " and " + count_of(std::ssize(paths) - 1, "more path");
  for (const fs::path& path : paths) {
    if (std::error_code unreadable; fs::is_directory(path, unreadable)) {
      for (const std::string& name : shards_in(path, use, notices)) stream.files.emplace_back(path / name);
    } else {
      stream.files.emplace_back(path);
    }
  }
  int64_t tokens = 0;
  for (const FileContent& file : stream.files) {
    tokens += std::ssize(stream.runs.emplace_back(tokens_of_shard(file, width))) / static_cast<int64_t>(width);
  }
  notices.push_back({.text = fmt::format("{}: {} in {}", stream.name, count_of(tokens, "token"),
                                         count_of(std::ssize(stream.files), "shard"))});
  return stream;
}

SourceOptions read_tokens_options(const Section& source) {
  const std::vector<fs::path> paths = source.files("path", "a file of tokens, a folder of them, or a list");
  const int64_t context = read_context(source);
  const TokenizerOption tokenizer(source);
  return {.open = [=](const SourceRequest& request) {
    std::vector<Notice> notices;
    const Encoding encoding = tokenizer.encoding(request);
    TokenStream stream = open_shards(paths, request.use, token_bytes(encoding.id_count), notices);
    if (request.reading.model_folder && request.begun_with == nullptr) {
      check_fit_for_pretrained(stream, encoding, request.reading.model_vocabulary);
    }
    OpenedSource opened = cut_into_samples(std::move(stream), context, encoding, request);
    opened.notices.insert(opened.notices.begin(), notices.begin(), notices.end());
    return opened;
  }};
}

}  // namespace

Format tokens_format() {
  return {.name = "tokens",
          .read_options = read_tokens_options,
          .keys_for = keys_with_path,
          .takes_arrays = false,
          .holds_tokens = true,
          .model_use = ModelUse::export_weights};
}

}  // namespace lockstep
