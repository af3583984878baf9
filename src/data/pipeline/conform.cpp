#include "data/pipeline/conform.hpp"

#include <algorithm>

#include "data/pipeline/as_floats.hpp"
#include "data/pipeline/transformed_source.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

/// The only input is an image of three planes of floats, and becomes one plane.
class GreySource : public TransformedSource {
 public:
  explicit GreySource(std::shared_ptr<const SampleSource> colour) : TransformedSource(std::move(colour)) {
    amend_info().spec.fields.front().type.shape.front() = 1;
  }

  void read(int64_t id, SampleKey key, SampleBuffers fields) const override {
    const std::span<float> grey = elements_of<float>(fields.front());
    std::vector<float> planes(3 * grey.size());
    std::vector<std::span<std::byte>> colour(fields.begin(), fields.end());
    colour.front() = std::as_writable_bytes(std::span(planes));
    source().read(id, key, colour);
    // The weights of ITU-R BT.601, as in Pillow.
    for (size_t i = 0; i < grey.size(); ++i) {
      grey[i] = (0.299F * planes[i]) + (0.587F * planes[grey.size() + i]) + (0.114F * planes[(2 * grey.size()) + i]);
    }
  }
};

class ConformedSource : public TransformedSource {
 public:
  ConformedSource(std::shared_ptr<const SampleSource> given, const SampleSpec& trained, const SourceRequest& request)
      : TransformedSource(std::move(given)), labelled_(request.use != SourceUse::predict) {
    SourceInfo& info = amend_info();
    info.spec = trained;
    for (size_t field = 0; field < trained.inputs().size(); ++field) {
      info.spec.fields[field].type.dtype = source().info().spec.fields[field].type.dtype;
    }
    info.encoding = *request.encoding;
    if (!labelled_) info.representative_samples = 1;
  }

  void read(int64_t id, SampleKey key, SampleBuffers fields) const override {
    if (labelled_) return source().read(id, key, fields);
    const size_t inputs = info().spec.inputs().size();
    std::vector<std::span<std::byte>> only_inputs(source().info().spec.fields.size());
    std::ranges::copy(fields.first(inputs), only_inputs.begin());
    source().read(id, key, only_inputs);
    for (const std::span<std::byte> target : fields.subspan(inputs)) std::ranges::fill(target, std::byte{0});
  }

 private:
  bool labelled_;
};

void check_same_inputs(const SourceInfo& info, const SampleSpec& trained) {
  const auto names = [](const SampleSpec& spec) {
    std::vector<std::string> quoted;
    for (const Field& input : spec.inputs()) quoted.push_back(quote(input.name));
    return quoted;
  };
  if (names(info.spec) == names(trained) || info.spec.inputs().size() + trained.inputs().size() == 2) return;
  refuse("the model was trained on the inputs {}, but the data has {}.\n  Give the same inputs as in training.",
         join_words(names(trained)), join_words(names(info.spec)));
}

void check_input(const SourceInfo& info, size_t field, const TensorType& trained) {
  TensorType given = info.spec.fields[field].type;
  if (given.dtype == DType::u8) given.dtype = DType::f32;
  if (squeezed(given.shape) == squeezed(trained.shape) && given.dtype == trained.dtype) return;
  const bool lone_sample = squeezed(batched(info.samples, given.shape)) == squeezed(trained.shape);
  refuse("a sample of {} is {}, but the model was trained on {}.\n  {}", info.name_of(field), to_string(given),
         to_string(trained),
         lone_sample ? "The first axis counts the samples. For a single one, save array[None]."
                     : "Shape it like the training data.");
}

void check_target(const SourceInfo& info, const TensorType& trained) {
  const TensorType& given = info.spec.target();
  if (squeezed(given.shape) == squeezed(trained.shape) && given.dtype == trained.dtype) return;
  refuse("a label of {} is {}, but the model was trained on {}.\n  Shape it like the training data.", info.targets_name,
         to_string(given), to_string(trained));
}

}  // namespace

std::shared_ptr<const SampleSource> conformed(std::shared_ptr<const SampleSource> source, const SampleSpec& spec,
                                              const SourceRequest& request, bool to_grey) {
  if (to_grey) source = std::make_shared<GreySource>(as_floats(source));
  const SourceInfo& info = source->info();
  check_same_inputs(info, spec);
  if (spec.is_uneven() != info.spec.is_uneven()) {
    refuse(
        "the model was trained on samples of {} length, but those of {} are not.\n  Give it data in the format of its "
        "training data.",
        spec.is_uneven() ? "uneven" : "one", info.inputs_name);
  }
  for (size_t field = 0; field < spec.inputs().size(); ++field) check_input(info, field, spec.fields[field].type);
  if (request.use != SourceUse::predict && spec.has_target()) check_target(info, spec.target());
  return std::make_shared<ConformedSource>(std::move(source), spec, request);
}

}  // namespace lockstep
