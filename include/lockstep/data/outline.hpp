#pragma once

// A first look at data that no config describes yet: enough to write one.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace lockstep {

struct TextColumnOutline {
  std::string name;
  int64_t long_text_tokens = 0;  ///< An estimate, which 99% of the texts stay within.
};

struct TableOutline {
  std::string label;
  bool header = true;
  bool aligned_by_spaces = false;
  std::vector<int64_t> class_counts;  ///< Empty if the label is a quantity.
  int64_t rows = 0;
  int64_t incomplete_rows = 0;
  std::vector<std::string> ignore;  ///< Row ids, free text, and columns that are mostly empty.
  std::vector<std::string> categorical;
  std::optional<TextColumnOutline> text;  ///< The only input, if there is such a column.
  std::vector<std::string> remarks;       ///< What was guessed or left out, in a sentence or two each.
};

struct ImagesOutline {
  std::filesystem::path train;
  std::optional<std::filesystem::path> eval;  ///< If the folder is already split.
  int64_t images = 0;
  int64_t classes = 0;
  int64_t shorter_side = 0;  ///< Of a typical image.
};

struct TextOutline {
  int64_t bytes = 0;                 ///< Of the documents.
  std::optional<std::string> field;  ///< Their key in JSON Lines.
};

struct EdgesOutline {
  int64_t edges = 0;
  int64_t nodes = 0;
};

/// Empty without a `model_folder`, whose tokenizer and template it takes.
struct ChatOutline {
  std::vector<int64_t> lengths;  ///< Each conversation's tokens, ascending.
  int64_t distinct = 0;          ///< Copies of a conversation count as one.
  std::vector<std::string> remarks;
};

using DataOutline = std::variant<TableOutline, ImagesOutline, TextOutline, EdgesOutline, ChatOutline>;

/// What is not given is guessed.
struct OutlineRequest {
  std::filesystem::path path;
  std::optional<std::string> format;
  std::optional<std::string> label;
  std::optional<std::string> text;
  bool no_text = false;  ///< A table's columns of free text are left out.
  std::optional<std::string> decimal;
  std::optional<std::string> encoding;
  std::optional<std::string> field;
  bool no_header = false;
  std::optional<std::filesystem::path> model_folder;  ///< Of a Hugging Face model that is to be fine-tuned.
  std::optional<std::filesystem::path> chat_template;
  bool for_exported_model = false;
};

/// Refuses what training would refuse of the files, unless a key of the config can settle it.
DataOutline outline_data(const OutlineRequest& request);

}  // namespace lockstep
