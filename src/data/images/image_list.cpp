#include "data/images/image_list.hpp"

#include <algorithm>
#include <map>

#include "data/table/parsing/words.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/io/folder.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 4> evaluation_splits{"val", "valid", "validation", "test"};

/// Counts what is passed over for one reason, so that one line can tell of all of it.
class LeftOut {
 public:
  LeftOut(std::string_view noun, std::string_view reason) : noun_(noun), reason_(reason) {}

  void add(const std::string& name) {
    if (count_++ == 0) first_ = name;
  }
  void tell(const fs::path& root, std::vector<Notice>& notices) const {
    if (count_ == 0) return;
    notices.push_back({.text = fmt::format("{}: leaving out {} {}{} {}", root.string(), count_of(count_, noun_),
                                           reason_, count_ == 1 ? ":" : ", such as", quote(first_)),
                       .warning = true});
  }

 private:
  std::string_view noun_;
  std::string_view reason_;
  int64_t count_ = 0;
  std::string first_;
};

LeftOut other_files() { return {"file", "not named as a JPEG or a PNG"}; }

std::vector<std::string> images_below(const fs::path& root, const std::string& prefix, LeftOut& others) {
  std::vector<std::string> images;
  for (const std::string& file : files_below(root / prefix)) {
    if (is_image_name(file)) {
      images.push_back(prefix + file);
    } else {
      others.add(prefix + file);
    }
  }
  return images;
}

/// "test" for Test, testing and test_set.
std::string split_name(const std::string& folder) {
  std::string name = fold(folder);
  for (const std::string_view ending : {"set", "data", "_", "-", " ", "ing"}) {
    if (name.ends_with(ending)) name.erase(name.size() - ending.size());
  }
  return name;
}

void check_is_one_split(const fs::path& folder, const std::vector<std::string>& subfolders) {
  const auto train = std::ranges::find(subfolders, "train", split_name);
  const auto split = std::ranges::find_first_of(subfolders, evaluation_splits, {}, split_name);
  if (train == subfolders.end() || split == subfolders.end()) return;
  refuse(
      "{} has the folders {} and {}, which would be taken for classes.\n  Name {} in \"data.train\", and {} in "
      "\"data.eval\".",
      folder.string(), quote(*train), quote(*split), (folder / *train).string(), (folder / *split).string());
}

}  // namespace

void ImageList::add(std::string_view name, int32_t label) {
  names_ += name;
  starts_.push_back(names_.size());
  labels_.push_back(label);
}

std::string_view ImageList::name(int64_t id) const {
  return std::string_view(names_).substr(starts_[id], starts_[id + 1] - starts_[id]);
}

FoundImages find_labelled_images(const fs::path& folder, const std::vector<std::string>& known_classes) {
  constexpr std::string_view layout = "Make a folder with one folder of images for each class, as in pets/cat/1.jpg.";
  if (std::error_code unreadable; !fs::is_directory(folder, unreadable)) {
    refuse("{} is not a folder.\n  {}", folder.string(), layout);
  }
  const FolderEntries entries = list_folder(folder);
  check_is_one_split(folder, entries.folders);
  LeftOut others = other_files();
  LeftOut unlabelled("image", "outside the classes' folders");
  LeftOut empty("folder", "without images");
  for (const std::string& file : entries.files) (is_image_name(file) ? unlabelled : others).add(file);

  FoundImages found{.list = ImageList(folder), .class_names = known_classes};
  std::map<std::string_view, int32_t> known;
  for (const std::string& name : known_classes) known.emplace(name, known.size());
  for (const std::string& name : entries.folders) {
    const std::vector<std::string> images = images_below(folder, name + '/', others);
    if (images.empty()) {
      empty.add(name);
      continue;
    }
    if (!known.empty() && !known.contains(name)) {
      const std::optional<std::string> meant = closest_word(name, known_classes);
      refuse("{} has the class {}, which the training data does not.\n  {}", folder.string(), quote(name),
             meant ? fmt::format("Is it {}? Rename its folder.", quote(*meant)) : "Move its folder away.");
    }
    if (known.empty()) found.class_names.push_back(name);
    const auto label = known.empty() ? static_cast<int32_t>(found.class_names.size() - 1) : known.at(name);
    for (const std::string& image : images) found.list.add(image, label);
  }
  if (found.list.size() == 0) refuse("{} has no folder of JPEG or PNG files.\n  {}", folder.string(), layout);
  for (const LeftOut& left_out : {others, unlabelled, empty}) left_out.tell(folder, found.notices);
  return found;
}

FoundImages find_unlabelled_images(const fs::path& path) {
  if (std::error_code unreadable; !fs::is_directory(path, unreadable)) {
    FoundImages found{.list = ImageList(path.parent_path())};
    found.list.add(path.filename().string(), 0);
    return found;
  }
  FoundImages found{.list = ImageList(path)};
  LeftOut others = other_files();
  for (const std::string& image : images_below(path, "", others)) found.list.add(image, 0);
  if (found.list.size() == 0) refuse("{} has no JPEG or PNG file in it.", path.string());
  others.tell(path, found.notices);
  return found;
}

}  // namespace lockstep
