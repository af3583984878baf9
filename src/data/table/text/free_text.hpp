#pragma once

// For `init`: whether a table is one of labelled texts.

#include "data/table/table.hpp"
#include "lockstep/data/outline.hpp"

namespace lockstep {

TextColumnOutline outline_text_column(const Column& column);

/// Which of the `candidates` a model should read in place of all `other_inputs`, if any: the wordiest, unless those
/// inputs are likely to tell more.
std::optional<size_t> guess_text_column(const Table& table, std::span<const size_t> candidates, size_t other_inputs);

/// Whether the `other` column has sentences, and about as long ones as the `text`.
bool rivals_text(const Table& table, size_t other, size_t text);

}  // namespace lockstep
