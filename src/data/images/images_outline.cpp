#include "data/images/images_outline.hpp"

#include <algorithm>

#include "data/images/survey.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/io/folder.hpp"

namespace lockstep {

DataOutline outline_images(const OutlineRequest& request) {
  const std::filesystem::path& folder = request.path;
  ImagesOutline outline{.train = folder};
  if (std::filesystem::is_directory(folder / "train")) {
    outline.train = folder / "train";
    for (const char* split : {"test", "validation", "valid", "val"}) {
      if (std::filesystem::is_directory(folder / split) && !list_folder(folder / split).folders.empty())
        outline.eval = folder / split;
    }
  }
  const FoundImages found = find_labelled_images(outline.train, {});
  outline.images = found.list.size();
  outline.classes = std::ssize(found.class_names);
  if (outline.classes < 2) {
    refuse("{} has only one class, {}.\n  Make a folder of images for each class.", outline.train.string(),
           quote(found.class_names.front()));
  }

  constexpr int64_t looked_at = 16;
  std::vector<int64_t> sides;
  for (int64_t id = 0; id < outline.images; id += divide_up(outline.images, looked_at)) {
    try {
      with_image_file(found.list.path(id), [&](std::string_view file) {
        const ImageSize size = Image(file).size();
        sides.push_back(std::min(size.height, size.width));
      });
    } catch (const CorruptSample&) {
      // Training names every corrupt image, and says what to do.
      if (outline.images - id <= divide_up(outline.images, looked_at) && sides.empty()) throw;
    }
  }
  std::ranges::sort(sides);
  outline.shorter_side = sides[sides.size() / 2];
  return outline;
}

}  // namespace lockstep
