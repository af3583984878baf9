#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lockstep/io/file_content.hpp"

namespace lockstep {

class Section;

/// The character encoding of text files that have no byte-order mark.
struct Charset {
  std::optional<std::string> name;  ///< As iconv knows it. UTF-8 if absent.
  /// Where the user gives the name, for messages.
  std::string setting = R"(--encoding (in a config, the key "encoding"))";
  /// A run of edition 1 began without a name for Windows-1252 and UTF-16, and needs none to go on.
  bool first_edition = false;
  /// Whether the name was given for the training files, and not for these.
  bool is_inherited = false;
  bool is_from_command_line = false;
};

/// The key `encoding`.
Charset read_charset(const Section& source);

/// A text file as valid UTF-8, without a byte-order mark. Its line ends stay as they are. Copies are cheap.
class TextContent {
 public:
  /// UTF-8 is not copied. Refuses a file that is not text in its encoding. The text is empty if the file holds nothing
  /// but a mark.
  TextContent(const FileContent& file, const Charset& charset);

  const std::string& name() const { return file_.name(); }
  std::string_view text() const { return text_; }
  /// What it was read as: "UTF-8", "UTF-16LE", "gbk" and so on.
  const std::string& charset() const { return charset_; }
  void check_unchanged() const;

 private:
  FileContent file_;
  std::shared_ptr<const std::string> converted_;
  std::string_view text_;
  std::string charset_;
};

/// Removes the first line and its end from `text`, and returns the line alone.
std::string_view take_line(std::string_view& text);

bool is_ascii(std::string_view text);

/// The length of the well-formed UTF-8 character that `text` starts with, or 0 if there is none.
size_t utf8_length(std::string_view text);

}  // namespace lockstep
