#pragma once

// The batch is the one size that lockstep varies. Any other dynamic size keeps the value that the example had.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pt2/formula.hpp"
#include "pt2/signature.hpp"

namespace lockstep::pt2 {

struct Program::Conditions {
  struct Condition {
    std::string text;
    Formula holds;
  };
  std::vector<Condition> all;
};

class BatchSymbols {
 public:
  /// Refuses inputs whose first axes are not one dynamic batch. `tensors` is the top graph's `tensor_values`.
  BatchSymbols(std::span<const UserInput> inputs, const Document& tensors, std::string origin);

  int64_t example_batch() const { return example_batch_; }
  /// From a SymInt.
  Size size(const Document& value) const;
  /// From the `guards_code` and `range_constraints` of a program.
  Program::Conditions conditions(const Document& program) const;

 private:
  void bind_first_axis(const UserInput& input, const Document::array_t& sizes);
  std::optional<Formula> formula(const Document& value) const;
  std::optional<Formula> input_size(std::string_view spelling, size_t axis) const;

  std::span<const UserInput> inputs_;
  const Document& tensors_;
  std::string origin_;
  int64_t example_batch_ = 0;
  std::map<std::string, Formula, std::less<>> symbols_;
};

}  // namespace lockstep::pt2
