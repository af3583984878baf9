#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/core/json.hpp"
#include "lockstep/io/text_content.hpp"

namespace lockstep::chat {

/// Where a row starts in its file. Both count from 1.
struct RowPlace {
  int64_t line = 0;
  int64_t item = 0;  ///< In a JSON list, whose items may share a line. Otherwise 0.

  /// "line 12", or "line 1 (item 12)".
  std::string text() const;
};

/// The JSON of one conversation, not yet parsed.
struct Row {
  std::string_view text;
  RowPlace place;
};

/// Of JSON Lines, of one JSON list, or of indented objects that follow each other. Blank lines are skipped.
std::vector<Row> split_into_rows(const TextContent& file);

/// A refusal goes on from the row's place.
Json parse_row(std::string_view text);

}  // namespace lockstep::chat
