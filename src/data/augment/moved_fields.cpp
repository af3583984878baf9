#include "data/augment/moved_fields.hpp"

#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

bool ends_in(const Shape& shape, ImageSize size) {
  return shape.size() > 1 && shape[shape.size() - 2] == size.height && shape.back() == size.width;
}

size_t first_image(const SourceInfo& info) {
  const std::span<const Field> inputs = info.spec.inputs();
  std::vector<std::string> found;
  for (size_t field = 0; field < inputs.size(); ++field) {
    const size_t axes = inputs[field].type.shape.size();
    if (info.spec.is_image(field) && axes >= 2 && axes <= 3) return field;
    found.push_back(fmt::format("a sample of {} is {}", info.name_of(field), to_string(inputs[field].type)));
  }
  refuse(
      "\"data.augment\" needs images, of the shape [channels, height, width], but {}.\n"
      "  Reshape the data, or remove \"data.augment\".",
      join_words(found));
}

void check_channels_first(const SourceInfo& info, size_t field) {
  constexpr int64_t most_channels = 4;
  const Shape& shape = info.spec.fields[field].type.shape;
  if (shape.size() != 3 || shape[0] != shape[1] || shape[0] <= most_channels || shape[2] > most_channels) return;
  refuse(
      "a sample of {} has the shape {}, with its channels last, so \"data.augment\" would mix them.\n"
      "  Save images.transpose(0, 3, 1, 2).",
      info.name_of(field), to_string(shape));
}

}  // namespace

MovedFields find_moved_fields(const SourceInfo& info) {
  const std::vector<Field>& fields = info.spec.fields;
  const size_t image = first_image(info);
  check_channels_first(info, image);
  const Shape& shape = fields[image].type.shape;
  MovedFields moved{.size = {.height = shape[shape.size() - 2], .width = shape.back()}, .image = image};
  for (size_t index = 0; index < fields.size(); ++index) {
    const Field& field = fields[index];
    const bool has_pixels = ends_in(field.type.shape, moved.size);
    const bool is_map_of_ids = has_pixels && !field.is_target && field.type.dtype == DType::i32;
    if (is_map_of_ids || (!has_pixels && info.spec.is_image(index))) {
      refuse(
          "\"data.augment\" moves the input {}, which is {}, but cannot move {} with it, which is {}.\n  {}",
          quote(fields[image].name), to_string(fields[image].type), quote(field.name), to_string(field.type),
          is_map_of_ids ? "Remove \"data.augment\"." : "Give them one height and width, or remove \"data.augment\".");
    }
    // A run of edition 1 began with its targets left in place, and resumes so.
    if (has_pixels && (!field.is_target || info.encoding.edition > 1)) moved.fields.push_back(index);
  }
  return moved;
}

}  // namespace lockstep
