#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/pt2/archive.hpp"

namespace lockstep::pt2 {

size_t element_size(ScalarType type);

/// One past the last element of its storage that it uses, or 0 if it is empty. None if that overflows.
std::optional<int64_t> end_of(const StoredTensor& tensor);

std::vector<std::byte> row_major_bytes(const StoredTensor& tensor, std::span<const std::byte> storage);

/// Converts row-major elements to their `graph_dtype`. Messages begin with `what`.
std::vector<std::byte> to_graph_dtype(ScalarType type, std::vector<std::byte> bytes, const std::string& what);

}  // namespace lockstep::pt2
