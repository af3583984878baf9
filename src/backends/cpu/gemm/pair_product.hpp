#pragma once

// Products in bf16, on AMX, on AVX512-BF16, or emulated. The factors are rounded as they are copied into blocks, so
// they may come in either precision, and from anywhere: a convolution's windows are the rows of one.

#include <span>
#include <vector>

#include "backends/cpu/gemm/partition.hpp"
#include "backends/cpu/ops/epilogue.hpp"

namespace lockstep::cpu {

/// Where the rows of a matrix start, in elements. The pattern repeats at every `step`.
struct RowStarts {
  int64_t step;
  std::vector<int64_t> pattern{0};
};

/// Gives the starts of the rows from `first` on, without a division for each.
class RowCursor {
 public:
  RowCursor(const RowStarts& starts, int64_t first)
      : pattern_(starts.pattern),
        step_(starts.step),
        base_(first / pattern_.size() * step_),
        index_(first % pattern_.size()) {}

  int64_t next() {
    const int64_t start = base_ + pattern_[index_];
    if (++index_ == pattern_.size()) {
      index_ = 0;
      base_ += step_;
    }
    return start;
  }

 private:
  std::span<const int64_t> pattern_;
  int64_t step_;
  int64_t base_;
  size_t index_;
};

/// How a factor is stored.
struct FactorRows {
  static FactorRows dense(int64_t length, bool along_depth) { return {{length}, {{0, length}}, along_depth}; }

  RowStarts starts;
  std::vector<Range> pieces;  ///< A row's elements, in order, counted from its start.
  /// A row's elements are the terms of a sum, as in a plain left factor. Otherwise there is a row for each term.
  bool along_depth;
};

class PairProduct {
 public:
  struct Problem {
    ProductSize size;  ///< Its depth may be 0.
    FactorRows left;
    FactorRows right;
    RowStarts result;
    Precision result_precision;
  };

  struct Operands {
    Elements left;
    Elements right;
    const float* bias = nullptr;
    Destination result;
  };

  /// What a thread takes at once. A line of a factor is a row of the left one, or a column of the right one.
  struct Blocks {
    int64_t pairs;
    int64_t left_lines;
    int64_t right_lines;
  };

  explicit PairProduct(Problem problem);

  size_t workspace_bytes() const;
  void run(const Operands& operands, void* workspace) const;

 private:
  Problem problem_;
  Partition partition_;
  Blocks blocks_;
};

}  // namespace lockstep::cpu
