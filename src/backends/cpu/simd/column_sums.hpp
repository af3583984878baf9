#pragma once

#include "backends/cpu/simd/elements.hpp"

namespace lockstep::cpu {

/// The floats of scratch memory that `sum_columns` needs.
int64_t column_sums_scratch(int64_t rows, int64_t columns);

/// Sums a matrix's rows in a tree. Its shape does not depend on the threads, and its rounding error grows only with the
/// logarithm of the count of rows.
void sum_columns(Elements matrix, int64_t rows, int64_t columns, float* scratch, float* sums);

}  // namespace lockstep::cpu
