#include "data/augment/placed_targets.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <iterator>
#include <numeric>

#include "data/augment/moved_fields.hpp"
#include "data/pipeline/correlation.hpp"
#include "data/pipeline/duplicates.hpp"
#include "lockstep/core/finite.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

using Series = std::vector<double>;

bool shifts(const Augmentation& augmentation) {
  const auto* crop = std::get_if<RandomCrop>(&augmentation.step);
  return crop != nullptr ? crop->padding > 0 : std::holds_alternative<RandomResizedCrop>(augmentation.step);
}

bool moves(const Augmentation& augmentation) {
  const auto* flip = std::get_if<HorizontalFlip>(&augmentation.step);
  return flip != nullptr ? flip->p > 0 : shifts(augmentation);
}

/// As a mask, a heat map or a list of points has, flattened or not.
bool has_spatial_shape(const Shape& target, int64_t height, int64_t width) {
  const auto long_axes = std::ranges::count_if(target, [](int64_t length) { return length > 1; });
  const bool is_a_row = target.size() > 1 && target.back() == width;
  return long_axes > 1 || (long_axes == 1 && (is_a_row || element_count(target) % (height * width) == 0));
}

/// The x and y around which an image differs from its mean, counted from its middle. A high `power` finds a small mark
/// in noise, and a low one a large shape.
std::array<double, 2> centre_of(const Series& pixels, int64_t height, int64_t width, int power) {
  const double mean = std::accumulate(pixels.begin(), pixels.end(), 0.0) / static_cast<double>(pixels.size());
  std::array<double, 2> sums{};
  double total = 0;
  for (int64_t i = 0; i < std::ssize(pixels); ++i) {
    double weight = pixels[i] - mean;
    for (int reached = 1; reached < power; reached *= 2) weight *= weight;
    const int64_t row = i / width % height;
    sums[0] += weight * static_cast<double>((2 * (i % width)) + 1 - width) / 2;
    sums[1] += weight * static_cast<double>((2 * row) + 1 - height) / 2;
    total += weight;
  }
  if (!(total > 0) || !std::isfinite(total)) return {};
  return {sums[0] / total, sums[1] / total};
}

/// Whether a moved image can pass for another with its content elsewhere. A shape that only grows in place cannot.
bool wanders(Series centres, bool is_shifted) {
  std::ranges::sort(centres);
  const double low = centres[centres.size() / 10];
  const double high = centres[centres.size() - 1 - (centres.size() / 10)];
  constexpr double margin = 0.6;  // An even side has no middle pixel.
  return is_shifted ? high - low > 2 * margin : low < -margin && high > margin;
}

/// The sums of all x and all y, if the targets are points: as x, y, x, y, or as x, x, y, y.
std::vector<Series> sums_of_points(const std::vector<Series>& targets) {
  if (targets.size() < 4 || targets.size() % 2 != 0) return {};
  std::vector<Series> sums(4, Series(targets[0].size()));
  for (size_t i = 0; i < targets.size(); ++i) {
    for (const size_t sum : {i % 2, 2 + (2 * i / targets.size())}) {
      std::ranges::transform(sums[sum], targets[i], sums[sum].begin(), std::plus());
    }
  }
  return sums;
}

/// Each of `targets` is one element in all samples: the left, top, right and bottom of a box.
bool are_corners(const std::vector<Series>& targets) {
  if (targets.size() != 4) return false;
  for (size_t i = 0; i < targets[0].size(); ++i) {
    if (targets[0][i] >= targets[2][i] || targets[1][i] >= targets[3][i]) return false;
  }
  // Four quantities of different sizes are in order too, but their ranges do not overlap as those of corners do.
  return std::ranges::max(targets[0]) > std::ranges::min(targets[2]) &&
         std::ranges::max(targets[1]) > std::ranges::min(targets[3]);
}

/// A few numbers may be coordinates or not, which only the data can tell.
bool holds_coordinates(const SampleSource& source, const MovedFields& moved, bool is_shifted) {
  constexpr int64_t fewest_samples = 16;
  constexpr int64_t most_samples = 128;
  const SourceInfo& info = source.info();
  if (info.samples < fewest_samples) return false;
  std::array<Series, 4> centres;  // Two estimates of x, then two of y.
  std::vector<float> target(info.spec.target().elements());
  std::vector<Series> targets(target.size());
  for (int64_t id = 0; id < info.samples; id += divide_up(info.samples, most_samples)) {
    source.read_target(id, std::as_writable_bytes(std::span(target)));
    if (!all_finite(target)) continue;
    const Series pixels = values_of_input(source, id, moved.image);
    for (const int sharp : {0, 1}) {
      const auto [x, y] = centre_of(pixels, moved.size.height, moved.size.width, sharp == 1 ? 16 : 2);
      centres[sharp].push_back(x);
      centres[2 + sharp].push_back(y);
    }
    for (size_t i = 0; i < target.size(); ++i) targets[i].push_back(target[i]);
  }
  if (std::ssize(centres[0]) < fewest_samples) return false;
  // Five standard errors of Fisher's z, so that chance does not reach it.
  const double least = std::max(0.6, std::tanh(5 / std::sqrt(static_cast<double>(centres[0].size()) - 3)));
  if (are_corners(targets)) return true;
  std::ranges::move(sums_of_points(targets), std::back_inserter(targets));
  // By rank, so that one outlier decides nothing.
  std::ranges::transform(targets, targets.begin(), ranks_of);
  return std::ranges::any_of(std::span(centres).first(is_shifted ? 4 : 2), [&](const Series& centre) {
    const Series ranks = ranks_of(centre);
    const auto follows = [&](const Series& values) { return std::abs(correlation(values, ranks)) > least; };
    return wanders(centre, is_shifted) && std::ranges::any_of(targets, follows);
  });
}

}  // namespace

void check_target_stays(const SampleSource& images, const SourceRequest& request, std::vector<Notice>& notices) {
  const std::vector<Augmentation>& steps = request.reading.augment;
  const auto moving = std::ranges::find_if(steps, moves);
  if (moving == steps.end()) return;
  const SourceInfo& info = images.info();
  const MovedFields moved = find_moved_fields(info);
  if (!info.spec.has_target() || moved.fields.back() == info.spec.target_index()) return;
  const auto [height, width] = moved.size;
  const bool spatial = has_spatial_shape(info.spec.target().shape, height, width);
  const bool is_shifted = std::ranges::any_of(steps, shifts);
  if (!spatial && !(request.targets.wants_quantities() && holds_coordinates(images, moved, is_shifted))) return;

  const std::string problem = fmt::format(
      "\"data.augment[{}]\" moves the image and not its target, but the targets of {} have a place in the image: {}.",
      moving - steps.begin(), info.targets_name,
      spatial ? fmt::format("each has the shape {}", to_string(info.spec.target().shape)) : "they are coordinates");
  if (request.edition() > 1) {
    refuse(
        "{}\n  Remove \"data.augment\", or save augmented copies of both. Only targets that end in the image's height "
        "and width, {}, move with it.",
        problem, to_string(Shape{height, width}));
  }
  notices.push_back({.text = problem + "\n  Remove \"data.augment\", and start again with --fresh.", .warning = true});
}

}  // namespace lockstep
