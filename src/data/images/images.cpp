#include <algorithm>
#include <mutex>
#include <set>

#include <nlohmann/json.hpp>

#include "data/augment/augment.hpp"
#include "data/formats.hpp"
#include "data/images/images_outline.hpp"
#include "data/images/survey.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/data/image_crop.hpp"
#include "lockstep/data/inheritance.hpp"
#include "lockstep/io/file_names.hpp"

namespace lockstep {
namespace {

constexpr int64_t largest_size = 8192;
constexpr std::string_view advice_in_training =
    R"(To resume, leave the file as it is, and set "data.on_corrupt" to "skip". A run with other files starts afresh.)";

struct ImageOptions {
  std::filesystem::path path;
  ImageSize size;
  std::optional<int64_t> resize;
  Interpolation interpolation = Interpolation::bilinear;
};

/// The first random resized crop, which is taken from the whole image as it is decoded.
std::optional<size_t> find_resized_crop(const std::vector<Augmentation>& steps) {
  for (size_t position = 0; position < steps.size(); ++position) {
    if (std::holds_alternative<RandomResizedCrop>(steps[position].step)) return position;
  }
  return std::nullopt;
}

ImageSize size_before_centre_crop(const ImageOptions& options, bool trains_on_crops) {
  const int64_t side = std::min(options.size.height, options.size.width);
  const int64_t resized = options.resize.value_or(default_resize(side, trains_on_crops));
  return {.height = options.size.height * resized / side, .width = options.size.width * resized / side};
}

class ImageSource : public SampleSource {
 public:
  ImageSource(const ImageOptions& options, ImageList list, SourceInfo info, const ReadingOptions& reading)
      : options_(options),
        list_(std::move(list)),
        info_(std::move(info)),
        covered_(size_before_centre_crop(options, info_.own_augmentation.has_value())),
        rounds_as_timm_(covered_.height != covered_.width && info_.encoding.edition > 1),
        warn_(reading.warn) {
    if (info_.own_augmentation) crop_ = std::get<RandomResizedCrop>(reading.augment[*info_.own_augmentation].step);
  }

  const SourceInfo& info() const override { return info_; }
  std::string place_of(int64_t id) const override { return list_.path(id).string(); }

  void read(int64_t id, SampleKey key, SampleBuffers fields) const override {
    if (!fields[0].empty()) decode(id, key, fields[0]);
    if (!fields[1].empty()) write_label(list_.labels()[id], info_.spec.target().dtype, fields[1]);
  }

 private:
  void decode(int64_t id, SampleKey key, std::span<std::byte> input) const try {
    with_image_file(list_.path(id), [&](std::string_view file) {
      Image image(file, info_.encoding.edition > 1 ? Alpha::kept_as_ink : Alpha::dropped);
      const View view = key && crop_ ? random_view(image.size(), *crop_,
                                                   augmentation_key(*key, *info_.own_augmentation), options_.size)
                                     : centre_view(image.size(), covered_, options_.size, rounds_as_timm_);
      std::move(image).render(view, options_.interpolation, elements_of<uint8_t>(input));
    });
  } catch (const CorruptSample& corrupt) {
    if (!info_.skips_corrupt) {
      throw CorruptSample(
          fmt::format("{}.\n  {}", corrupt.what(), key ? advice_in_training : advice_on_corrupt_images));
    }
    const std::scoped_lock lock(mutex_);
    if (named_.insert(id).second && warn_) warn_(fmt::format("{}; another image takes its place", corrupt.what()));
    throw;
  }

  static void write_label(int32_t label, DType type, std::span<std::byte> target) {
    if (type == DType::f32) {
      elements_of<float>(target).front() = static_cast<float>(label);
    } else {
      elements_of<int32_t>(target).front() = label;
    }
  }

  ImageOptions options_;
  ImageList list_;
  SourceInfo info_;
  ImageSize covered_;
  bool rounds_as_timm_;
  std::optional<RandomResizedCrop> crop_;
  std::function<void(std::string_view)> warn_;
  mutable std::mutex mutex_;
  mutable std::set<int64_t> named_;  ///< The corrupt images that `warn_` was told of.
};

FoundImages find_images(const std::filesystem::path& path, const SourceRequest& request) {
  const std::vector<std::string> known = request.encoding ? request.encoding->class_names : std::vector<std::string>();
  if (request.use == SourceUse::predict || request.targets.type == TargetRequest::Type::none) {
    FoundImages found = find_unlabelled_images(path);
    found.class_names = known;
    return found;
  }
  FoundImages found = find_labelled_images(path, known);
  if (request.use != SourceUse::train) return found;
  const std::vector<std::string> classes = classes_with(found.class_names, request.reading.inheritance.get());
  return classes == found.class_names ? std::move(found) : find_labelled_images(path, classes);
}

OpenedSource open_images(const ImageOptions& options, const SourceRequest& request) {
  const std::string name = options.path.string();
  FoundImages found = find_images(options.path, request);
  const TargetRequest& targets = request.targets;
  const bool binary =
      targets.wants_values() && (targets.probabilities || targets.as_given) && found.class_names.size() == 2;
  if (!binary && targets.wants_values()) {
    refuse("{} has {}, each a class.\n  Set \"loss.type\" to \"cross_entropy\".", name,
           count_of(std::ssize(found.class_names), "folder"));
  }
  OpenedSource opened;
  const uint64_t fingerprint = survey_images(found, request, opened);
  if (request.use != SourceUse::predict && !found.class_names.empty()) {
    found.notices.push_back({.text = fmt::format("{}: {} of {} classes", name, count_of(found.list.size(), "image"),
                                                 found.class_names.size())});
  }
  SourceInfo info{.samples = found.list.size(),
                  .spec = input_and_target({.shape = {3, options.size.height, options.size.width}, .dtype = DType::u8},
                                           binary ? TensorType{.shape = {1}} : TensorType{.dtype = DType::i32}),
                  .fingerprint = fingerprint,
                  .inputs_name = name,
                  .targets_name = name,
                  .encoding = {.class_names = std::move(found.class_names), .edition = request.edition()},
                  .read_threads = request.reading.threads,
                  .skips_corrupt = request.reading.skip_corrupt && request.use != SourceUse::predict,
                  .own_augmentation = find_resized_crop(request.reading.augment)};
  opened.source = std::make_shared<ImageSource>(options, std::move(found.list), std::move(info), request.reading);
  opened.notices = std::move(found.notices);
  return opened;
}

SourceOptions read_images_options(const Section& source) {
  ImageOptions options{.path = source.file("path", "a folder with one folder of JPEG or PNG files for each class")};
  const Shape size = source.integers(
      "size",
      {.help = "a sample's height and width", .fallback = Shape{224, 224}, .length = 2, .min = 1, .max = largest_size});
  if (size.size() == 2) options.size = {.height = size[0], .width = size[1]};
  options.resize = source.integer_or_auto(
      "resize",
      {.help = "the shorter side before the centre is cropped; auto is size, or 8/7 of it with random_resized_crop",
       .min = 1,
       .max = 2 * largest_size});
  options.interpolation = static_cast<Interpolation>(
      source.choice("interpolation",
                    {.help = "the filter for resizing", .fallback = "bilinear", .choices = {"bilinear", "bicubic"}}));
  return {.open = [options, key = source.name()](const SourceRequest& request) {
    // Only now, since a model's folder may have given the size.
    if (const int64_t side = std::min(options.size.height, options.size.width); options.resize.value_or(side) < side) {
      refuse("\"{}.resize\" must be at least \"size\", {}, which is then cropped from the centre.", key, side);
    }
    return open_images(options, request);
  }};
}

/// A model that was trained on another format's pixels gets the largest centre crop.
Json keys_for_images(const NewSource& given) {
  if (given.trained.contains("size")) return keys_with_path(given);
  const Shape& image = given.spec.input().shape;
  const Json keys{{"format", "images"}, {"size", {image[1], image[2]}}, {"resize", std::min(image[1], image[2])}};
  return keys_with_path({.path = given.path, .labels = given.labels, .trained = keys, .spec = given.spec});
}

bool is_image_folder(const OutlineRequest& request) {
  if (std::filesystem::is_directory(request.path)) return holds_images(request.path);
  if (!is_image_name(request.path.string())) return false;
  refuse_to_init(request, "Name the folder that has a folder for each class.");
}

}  // namespace

Format images_format() {
  return {.name = "images",
          .read_options = read_images_options,
          .preparation_keys = {"size", "resize", "interpolation"},
          .keys_for = keys_for_images,
          .holds_pixels = true,
          .decodes_images = true,
          .recognises = is_image_folder,
          .outline = outline_images};
}

}  // namespace lockstep
