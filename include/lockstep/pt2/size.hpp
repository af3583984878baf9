#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "lockstep/core/tensor_type.hpp"

namespace lockstep::pt2 {

/// A size or a stride: a number, or a formula in the batch size.
class Size {
 public:
  struct Formula;

  explicit Size(int64_t number = 0) : number_(number) {}
  explicit Size(std::shared_ptr<const Formula> formula) : formula_(std::move(formula)) {}

  /// As that of `x[x > 0]`.
  static Size from_data() { return Size(-1); }

  bool depends_on_data() const { return number_ < 0; }
  bool depends_on_batch() const { return formula_ != nullptr; }
  /// Whether it is the batch size itself.
  bool is_batch() const;
  /// Refuses one that depends on the data, is no whole number, or is beyond 2⁵³.
  int64_t at(int64_t batch) const;

 private:
  int64_t number_ = 0;
  std::shared_ptr<const Formula> formula_;
};

Shape sizes_at(std::span<const Size> sizes, int64_t batch);

}  // namespace lockstep::pt2
