#pragma once

// Signs that a column is not what it would be read as.

#include "data/table/table.hpp"

namespace lockstep {

/// Why one-hot encoding this column would teach the model nonsense, such as "has 5,000 different values".
struct Objection {
  std::string finding;
  std::string advice;
};

std::optional<Objection> objection_to_categories(const Column& column);

/// Whether its categories are mostly dates, or numbers with units, in a form that is not read.
bool is_written_as_quantities(const Column& column);

/// Whether nearly every row has a whole number or a word of its own, as a counter, a key or a name does.
bool looks_like_row_id(const Table& table, size_t column);

/// The first of its categories that is a number with a fraction, which a class should not be.
const Category* find_fractional_category(const Column& column);

}  // namespace lockstep
