#pragma once

// Python's string methods, on UTF-8.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::jinja {

enum class Ends { left, right, both };

std::vector<std::string_view> characters_of(std::string_view text);
int64_t count_characters(std::string_view text);
int32_t code_point(std::string_view character);
std::string character_of(int32_t code);

/// Without `characters`, it strips what Python calls whitespace.
std::string_view strip(std::string_view text, Ends ends, std::optional<std::string_view> characters = std::nullopt);
/// Without a separator, it splits at runs of whitespace. A negative `most` is no limit. It starts at the left or right.
std::vector<std::string> split(std::string_view text, std::optional<std::string_view> separator, int64_t most,
                               Ends from);
/// Those of `str.splitlines`.
std::vector<std::string> split_lines(std::string_view text);
std::string replace(std::string_view text, std::string_view old, std::string_view with, int64_t most);

/// These refuse the few letters whose other case is longer, or depends on their place.
std::string lower(std::string_view text);
std::string upper(std::string_view text);
std::string capitalize(std::string_view text);
std::string title(std::string_view text);

std::string escape_html(std::string_view text);

}  // namespace lockstep::jinja
