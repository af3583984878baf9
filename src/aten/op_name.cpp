#include "lockstep/aten/op_name.hpp"

#include <algorithm>
#include <array>

namespace lockstep::aten {

OpName::OpName(std::string_view target) : name(target) {
  constexpr std::string_view prefix = "torch.ops.";
  if (!target.starts_with(prefix)) return;
  target.remove_prefix(prefix.size());
  library = target.substr(0, target.find('.'));
  target.remove_prefix(std::min(library.size() + 1, target.size()));
  name = target.substr(0, target.find('.'));
  if (name.size() < target.size()) overload = target.substr(name.size() + 1);
}

bool OpName::is_in_place() const {
  static constexpr std::array operators{"__iand__", "__ior__", "__ixor__", "__ilshift__", "__irshift__"};
  if (!is_aten()) return false;
  return name.ends_with("__") ? std::ranges::find(operators, name) != operators.end() : name.ends_with('_');
}

std::string OpName::out_of_place() const {
  if (!is_in_place()) return std::string(name);
  return name.ends_with("__") ? "__" + std::string(name.substr(3)) : std::string(name.substr(0, name.size() - 1));
}

std::string OpName::for_messages() const {
  return library.empty() ? std::string(name) : std::string(library) + "." + std::string(name);
}

}  // namespace lockstep::aten
