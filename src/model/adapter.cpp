#include "lockstep/model/adapter.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "lockstep/data/format.hpp"
#include "lockstep/data/image_crop.hpp"

namespace lockstep {

std::vector<std::string> check_pretrained(const Adapter& adapter, const Json& model, const Json& config) {
  if (const Json packing = config.value("quantization_config", Json()); !packing.is_null()) {
    refuse("\"model.init_from\" has a quantization_config, and quantized weights are not supported.");
  }
  return adapter.check != nullptr ? adapter.check(model, config) : std::vector<std::string>();
}

double crop_pct_of(const Json& config) {
  const Json source = config.at("lockstep").value("data", Json::object());
  const Format* format = find_format(source.value("format", ""));
  if (format == nullptr || !format->decodes_images) return 1;
  const Json augment = config.at("lockstep").value("augment", Json::array());
  const bool crops = std::any_of(augment.begin(), augment.end(),
                                 [](const Json& step) { return step.at("type") == "random_resized_crop"; });
  const auto height = config.at("input_shape").at(1).get<int64_t>();
  const auto width = config.at("input_shape").at(2).get<int64_t>();
  const int64_t side = std::min(height, width);
  const Json resize = source.value("resize", Json());
  const double resized = resize.is_number() ? resize.get<double>() : static_cast<double>(default_resize(side, crops));

  // timm rounds side / crop_pct down, so a quotient that falls short by its last bit would lose a pixel.
  const double exact = static_cast<double>(side) / resized;
  const auto loses_pixel = [&](int64_t length) {
    return static_cast<double>(length) / exact <
           std::floor(static_cast<double>(length) * resized / static_cast<double>(side));
  };
  return loses_pixel(height) || loses_pixel(width) ? exact * (1 - 0x1p-50) : exact;
}

}  // namespace lockstep
