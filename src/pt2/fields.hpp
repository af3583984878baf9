#pragma once

// Reading the fields of an archive's JSON. What does not fit the schema throws `Malformed` or the library's exception.

#include <nlohmann/json.hpp>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/pt2/program.hpp"

namespace lockstep::pt2 {

/// Not `Json`, which keeps its keys in order, and so finds one among a graph's tensors in linear time.
using Document = nlohmann::json;

struct Malformed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Returns `read` of the parsed `text`, and refuses a text that it finds malformed.
template <typename Read>
auto read_document(std::string_view text, const std::string& origin, const Read& read) {
  constexpr size_t longest = size_t{256} << 20U;
  if (text.size() > longest) refuse("{} has a program of over {}, which is the limit", origin, format_bytes(longest));
  std::string cause;
  try {
    return read(Document::parse(text));
  } catch (const Document::exception& error) {
    cause = error.what();
    cause.erase(0, cause.find("] ") + 2);
  } catch (const Malformed& error) {
    cause = error.what();
  }
  refuse("{} is damaged, or not as torch.export.save writes it: {}\n  Export the model again.", origin,
         printable(cause.substr(0, 200)));
}

/// The one key of a union, and its value.
std::pair<std::string_view, const Document&> alternative_of(const Document& value);
const Document::array_t& list_of(const Document& value);
const Document::object_t& entries_of(const Document& value);
int64_t integer_of(const Document& value);
double float_of(const Document& value);
/// On one line, and safe to print.
std::string one_line(std::string_view text);
std::string text_of(const Document& value);
ScalarType scalar_type_of(const Document& value);
bool is_strided(const Document& layout);

}  // namespace lockstep::pt2
