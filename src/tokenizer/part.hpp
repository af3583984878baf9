#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lockstep::tokenizers {

/// Not `Json`, which keeps keys in their order and takes quadratic time over 50,000 of them.
using SortedJson = nlohmann::json;

/// Four times the largest vocabulary in use.
constexpr int32_t most_ids = 1 << 20;

/// Refuses anything but an object. `file` is its name in messages.
SortedJson parse_object(std::string_view text, std::string_view file);

/// A value in one of a tokenizer's files, which can say in a refusal where it stands. An absent value reads as null.
class Part {
 public:
  /// `value` must outlive it.
  Part(const SortedJson& value, std::string file, std::string path = "")
      : value_(&value), file_(std::move(file)), path_(std::move(path)) {}

  const SortedJson& json() const { return *value_; }
  bool is_null() const;
  bool is_text() const;

  Part operator[](const std::string& key) const;
  /// Of a list, or none of null.
  std::vector<Part> items() const;
  /// Of an object, or none of null.
  std::vector<std::pair<std::string, Part>> members() const;
  /// For an object of tokens and their ids, which is too large for `members`.
  void for_each_id(const std::function<void(const std::string& token, int32_t id)>& on_token) const;
  /// The parts that this stands for: none for null, those under `key` for a Sequence, and otherwise itself.
  std::vector<Part> steps(const std::string& key) const;

  const std::string& text() const;
  std::string text_or(std::string_view fallback) const;
  bool flag_or(bool fallback) const;
  int64_t count_or(int64_t fallback) const;
  int32_t id() const;

  /// `problem` goes on from the value's name, as in "must be a list".
  [[noreturn]] void reject(std::string_view problem) const;
  /// For a value that Hugging Face's library follows.
  [[noreturn]] void reject_as_unsupported() const;

 private:
  const SortedJson* value_;
  std::string file_;
  std::string path_;
};

}  // namespace lockstep::tokenizers
