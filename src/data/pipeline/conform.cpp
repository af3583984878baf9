#include "data/pipeline/conform.hpp"

#include <algorithm>

#include "data/pipeline/as_floats.hpp"

namespace lockstep {
namespace {

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

class ConformedSource : public SampleSource {
 public:
  ConformedSource(std::shared_ptr<const SampleSource> source, const SampleSpec& spec, const SourceRequest& request,
                  bool to_grey)
      : source_(std::move(source)),
        info_(source_->info()),
        labelled_(request.use != SourceUse::predict),
        to_grey_(to_grey) {
    info_.spec = {.input = {.shape = spec.input.shape, .dtype = info_.spec.input.dtype}, .target = spec.target};
    info_.target_kind = request.targets;
    info_.encoding = *request.encoding;
    if (!labelled_) info_.representative_samples = 1;
  }

  const SourceInfo& info() const override { return info_; }
  std::string place_of(int64_t id) const override { return source_->place_of(id); }
  void check_unchanged() const override { source_->check_unchanged(); }

  void read_input(int64_t id, SampleKey key, std::span<std::byte> input) const override {
    if (!to_grey_) {
      source_->read_input(id, key, input);
      return;
    }
    const std::span<float> grey = elements_of<float>(input);
    std::vector<float> planes(3 * grey.size());
    source_->read_input(id, key, std::as_writable_bytes(std::span(planes)));
    // The weights of ITU-R BT.601, as in Pillow.
    for (size_t i = 0; i < grey.size(); ++i) {
      grey[i] = (0.299F * planes[i]) + (0.587F * planes[grey.size() + i]) + (0.114F * planes[(2 * grey.size()) + i]);
    }
  }

  void read_target(int64_t id, std::span<std::byte> target) const override {
    if (labelled_) {
      source_->read_target(id, target);
    } else {
      std::ranges::fill(target, std::byte{0});
    }
  }

 private:
  std::shared_ptr<const SampleSource> source_;
  SourceInfo info_;
  bool labelled_;
  bool to_grey_;
};

}  // namespace

std::shared_ptr<const SampleSource> conformed(std::shared_ptr<const SampleSource> source, const SampleSpec& spec,
                                              const SourceRequest& request, bool to_grey) {
  const auto floats = as_floats(source);
  const SourceInfo& info = floats->info();
  Shape input = info.spec.input.shape;
  if (to_grey) input.front() = 1;
  if (squeezed(input) != squeezed(spec.input.shape) || info.spec.input.dtype != spec.input.dtype) {
    const bool lone_sample = squeezed(batched(info.samples, input)) == squeezed(spec.input.shape);
    refuse("a sample of {} is {}, but the model was trained on {}.\n  {}", info.inputs_name, to_string(info.spec.input),
           to_string(spec.input),
           lone_sample ? "The first axis counts the samples. For a single one, save array[None]."
                       : "Shape it like the training data.");
  }
  const TensorType& target = info.spec.target;
  if (request.use != SourceUse::predict &&
      (squeezed(target.shape) != squeezed(spec.target.shape) || target.dtype != spec.target.dtype)) {
    refuse("a label of {} is {}, but the model was trained on {}.\n  Shape it like the training data.",
           info.targets_name, to_string(target), to_string(spec.target));
  }
  if (to_grey) source = floats;
  return std::make_shared<ConformedSource>(std::move(source), spec, request, to_grey);
}

}  // namespace lockstep
