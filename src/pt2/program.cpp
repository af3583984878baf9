#include "lockstep/pt2/program.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep::pt2 {
namespace {

const SourceLine& users_line(const std::vector<SourceLine>& stack) {
  const auto is_users = [](const SourceLine& frame) { return frame.file.find("/torch/") == std::string::npos; };
  const auto innermost = std::find_if(stack.rbegin(), stack.rend(), is_users);
  return innermost == stack.rend() ? stack.back() : *innermost;
}

}  // namespace

std::string_view name_of(ScalarType type) {
  static constexpr std::array names{"torch.uint8",
                                    "torch.int8",
                                    "torch.int16",
                                    "torch.int32",
                                    "torch.int64",
                                    "torch.float16",
                                    "torch.bfloat16",
                                    "torch.float32",
                                    "torch.float64",
                                    "torch.bool",
                                    "a complex, 8-bit float or wide unsigned dtype"};
  return names.at(static_cast<size_t>(type));
}

bool is_floating(ScalarType type) { return type >= ScalarType::f16 && type <= ScalarType::f64; }

DType graph_dtype(ScalarType type) {
  if (type == ScalarType::other) refuse("has {}, which lockstep does not compute in", name_of(type));
  if (type == ScalarType::boolean) return DType::boolean;
  return is_floating(type) ? DType::f32 : DType::i32;
}

std::string Node::where() const {
  std::string text;
  if (!modules.empty()) {
    const ModuleCall& module = modules.back();
    text = fmt::format("in {} ({})", module.path.empty() ? "the model" : module.path,
                       module.type.substr(module.type.rfind('.') + 1));
  }
  if (stack.empty()) return text;
  const std::string& code = users_line(stack).code;
  return fmt::format("{}{}at {}{}{}", text, text.empty() ? "" : ", ", source(), code.empty() ? "" : ": ", code);
}

std::string Node::source() const {
  if (stack.empty()) return {};
  const SourceLine& frame = users_line(stack);
  return fmt::format("{}:{}", std::filesystem::path(frame.file).filename().string(), frame.line);
}

const TensorMeta& Graph::meta(std::string_view tensor) const {
  const auto found = tensors.find(tensor);
  if (found == tensors.end()) refuse("uses the tensor {}, which the archive does not describe", quote(tensor));
  return found->second;
}

}  // namespace lockstep::pt2
