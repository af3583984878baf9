#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

namespace tokenizers {
class Pipeline;
}

/// Text to ids and back: bytes, or a Hugging Face tokenizer. Copies are cheap, and any thread may call any method.
class Tokenizer {
 public:
  /// Contents by name, as an `Encoding` holds them.
  using Files = std::map<std::string, std::string>;

  /// The bytes of a text that a token comes from: whole characters, with any spaces that it takes in. What the
  /// tokenizer puts in front of a word, such as "▁", comes from the character after it.
  struct Offsets {
    size_t start = 0;
    size_t end = 0;

    bool operator==(const Offsets&) const = default;
  };
  struct WithOffsets {
    std::vector<int32_t> ids;
    std::vector<Offsets> offsets;  ///< One for each id.
  };

  /// Bytes: 256 ids. The end of a text is 255, which UTF-8 never uses.
  Tokenizer() = default;
  /// From what `read_files` gave, or bytes if there is none of that. `origin` says in messages where it is from.
  Tokenizer(const Files& files, std::string_view origin);

  /// Whether `read_files` would find any.
  static bool is_in(const std::filesystem::path& folder);
  /// For a folder where it would not: refuses one with a tokenizer that lockstep cannot read.
  static void check_has_no_other_kind(const std::filesystem::path& folder);
  /// The tokenizer of a Hugging Face model folder, as files that mean the same to transformers in any other folder.
  /// Refuses a folder without one.
  static Files read_files(const std::filesystem::path& folder);

  bool is_bytes() const { return pipeline_ == nullptr; }
  /// "bytes", "BPE" or "WordPiece".
  std::string_view type() const;
  /// One more than the largest id.
  int64_t size() const;
  std::optional<int32_t> begin_of_text() const;
  std::optional<int32_t> end_of_text() const;
  std::optional<int32_t> padding() const;
  /// Tokens are spelt as in the vocabulary. Bytes have no spelling.
  std::optional<int32_t> id_of(std::string_view token) const;
  std::string_view token(int32_t id) const;
  /// Whether it is among the `added_tokens`, which are found in a text before it is split into words.
  bool is_added(int32_t id) const;
  bool is_special(int32_t id) const;
  /// What the post-processor puts before and after each text.
  std::span<const int32_t> prefix() const;
  std::span<const int32_t> suffix() const;

  /// Without `prefix` and `suffix`. Unless the tokenizer is bytes, `text` must be UTF-8.
  std::vector<int32_t> encode(std::string_view text) const;
  WithOffsets encode_with_offsets(std::string_view text) const;
  /// Whether a text gives the same ids if it is cut between these two stretches of it. Their far ends may be within a
  /// character.
  bool may_cut_between(std::string_view before, std::string_view after) const;
  /// A warning, if `encode` has left something out so far.
  std::optional<std::string> describe_loss() const;
  /// The bytes that these tokens add to a text, which may start or end within a character. An id that has no token
  /// gives none.
  std::string decode(std::span<const int32_t> ids) const;
  /// The same for a text's first token, from which some tokenizers strip the space.
  std::string decode_first(int32_t id) const;

  /// How this differs from `other`, as in "its merges", or nothing if they give every text the same ids.
  std::optional<std::string_view> difference_from(const Tokenizer& other) const;

 private:
  std::shared_ptr<const tokenizers::Pipeline> pipeline_;
};

/// The bytes of one id in a file of tokens: uint16 where the vocabulary fits, and otherwise uint32.
constexpr size_t token_bytes(int64_t id_count) { return id_count > (1 << 16) ? 4 : 2; }

}  // namespace lockstep
