#pragma once

#include <filesystem>

#include "lockstep/data/open_data.hpp"

namespace lockstep {

/// The `tokenizer` key of the formats `text` and `tokens`: "bytes", a folder, a hub name, or absent.
class TokenizerOption {
 public:
  explicit TokenizerOption(const Section& source);

  /// The run's or the training data's if there is one, else that of the model that the run starts from, else what the
  /// key names. Failing all, `id_count` is 0. Refuses a key that names another tokenizer than the one that holds.
  Encoding encoding(const SourceRequest& request) const;
  /// The same, but bytes in place of none.
  Encoding encoding_for_text(const SourceRequest& request) const;

 private:
  std::optional<Encoding> named() const;
  std::string shown() const;
  void check_names(const Encoding& trained_with) const;
  Encoding for_new_run(const ReadingOptions& reading, bool is_text) const;

  std::string key_;
  bool is_overridden_;
  bool bytes_ = false;
  std::optional<std::filesystem::path> folder_;
  std::optional<std::string> hub_name_;
};

}  // namespace lockstep
