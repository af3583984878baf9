#pragma once

#include <string>
#include <string_view>

namespace lockstep::aten {

/// A node's target in parts, which point into it.
struct OpName {
  explicit OpName(std::string_view target);

  bool is_aten() const { return library == "aten"; }
  bool is_higher_order() const { return library == "higher_order"; }
  /// As `add_` and `__iand__` are.
  bool is_in_place() const;
  /// "add" for `add_`.
  std::string out_of_place() const;
  /// "aten.add_"
  std::string for_messages() const;

  std::string_view library;  ///< Empty for a function of Python's, whose `name` is then "_operator.mul".
  std::string_view name;
  std::string_view overload = "default";
};

}  // namespace lockstep::aten
