#pragma once

#include <functional>

#include "lockstep/io/text_content.hpp"

namespace lockstep {

/// By its extension.
bool is_json_lines(std::string_view name);

/// The file has a record on each line, or is one list of records. A record is a text, or an object with one under
/// `field`, where `null` is an empty text.
void for_each_json_document(const TextContent& file, const std::string& field,
                            const std::function<void(std::string)>& on_document);

/// "text" if a record has it, or else the key of the most text among those that all records have.
std::string find_text_field(const TextContent& file);

}  // namespace lockstep
