#pragma once

#include <optional>

#include "backends/cpu/simd/elements.hpp"

namespace lockstep::cpu {

/// Where a kernel's results go, and what happens to them on the way: see `put`.
struct Destination {
  Elements output;
  Elements addend;  ///< May be null.
  Elements gate;    ///< The operand of `relu_gradient`. May be null.
  bool relu = false;
};

/// The functions that are cheap enough to apply while a result is still in its register: `add`, and then `relu` or
/// its gradient. The other activations spend their time in arithmetic, so a pass of their own costs them little.
class Epilogue {
 public:
  static bool is_possible(const KernelRequest& request);

  Epilogue(const KernelRequest& request, Precision output);

  /// States the layout and the precision of output 0 and of the operands.
  Kernel declared_in(Kernel kernel, Layout layout) const;
  Destination in(const KernelArguments& arguments) const;

 private:
  Precision output_;
  std::optional<Input> addend_;
  std::optional<Input> gate_;
  bool relu_ = false;
};

}  // namespace lockstep::cpu
