#include "data/arrays/array_scale.hpp"

#include <algorithm>

#include "lockstep/data/pixel_scale.hpp"

namespace lockstep {

std::optional<Notice> check_scale(const Array& array, const std::string& name, const Encoding& trained) {
  const bool was_bytes = trained.input_divisor != 1 || std::ranges::count(trained.byte_inputs, name) > 0;
  if (was_bytes == array.holds_bytes()) return std::nullopt;
  if (!was_bytes) {
    if (!trained.class_names.empty()) return std::nullopt;  // It was trained on image files.
    return Notice{
        .text = fmt::format("{} is uint8, which becomes 0 to 1.\n  If the training inputs ran to 255, save it as "
                            "float32.",
                            array.file().name()),
        .warning = true};
  }
  const auto largest = static_cast<float>(largest_value(array, 1 << 16));
  if (largest < far_above_one) return std::nullopt;
  refuse(
      "{} has values up to {}, but the training inputs were uint8, which become 0 to 1.\n"
      "  Save it as uint8 too, or divide it by 255.",
      array.file().name(), largest);
}

}  // namespace lockstep
