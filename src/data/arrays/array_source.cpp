#include "data/arrays/array_source.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

// Labels and ids are read as floats, which hold every whole number below this.
constexpr float whole_limit = 0x1p24F;
constexpr float largest_byte = 255;
constexpr std::string_view regression_advice = R"(To predict numbers instead of classes, set "loss.type" to "mse".)";

bool is_whole(float value) { return value == std::floor(value) && std::abs(value) < whole_limit; }

TensorType class_target(const Array& inputs, const Array& labels, bool ids) {
  if (element_count(labels.sample_shape()) == 1) return {.dtype = DType::i32};
  // Each token of a sequence, or each pixel, has its own label.
  if (labels.sample_shape().size() > 1 || (ids && labels.sample_shape() == inputs.sample_shape())) {
    return {.shape = labels.sample_shape(), .dtype = DType::i32};
  }
  const std::string problem = fmt::format("{} has the shape {}, but class labels are one number a sample",
                                          labels.file().name(), to_string(labels.header().shape));
  if (element_count(inputs.sample_shape()) == 1) {
    refuse("{}, as in {}.\n  \"inputs\" and \"labels\" seem to be swapped.", problem, inputs.file().name());
  }
  refuse("{}.\n  If they are one-hot, save labels.argmax(axis=1). {}", problem, regression_advice);
}

TensorType target_of(const Array& inputs, const Array& labels, const SourceRequest& request) {
  if (inputs.samples() != labels.samples()) {
    refuse("{} has {}, but {} has {}.\n  The first axis of both files must count the same samples.",
           inputs.file().name(), count_of(inputs.samples(), "sample"), labels.file().name(),
           count_of(labels.samples(), "label"));
  }
  return request.targets.wants_classes() ? class_target(inputs, labels, !request.id_inputs.empty())
                                         : TensorType{.shape = labels.sample_shape()};
}

/// Among the first samples that have `elements` together, so that a large file is not read through.
float largest_input(const Array& inputs, int64_t elements) {
  std::vector<float> sample(element_count(inputs.sample_shape()));
  float largest = 0;
  for (int64_t id = 0; id < inputs.samples() && id * std::ssize(sample) < elements; ++id) {
    inputs.read(id, sample);
    for (const float value : sample) largest = value < whole_limit ? std::max(largest, value) : largest;
  }
  return largest;
}

class ArraySource : public SampleSource {
 public:
  ArraySource(Array inputs, std::optional<Array> labels, const SourceRequest& request)
      : inputs_(std::move(inputs)), labels_(std::move(labels)) {
    const bool ids = !request.id_inputs.empty();
    info_ = {.samples = inputs_.samples(),
             .spec = input_and_target({.shape = inputs_.sample_shape(), .dtype = ids ? DType::i32 : DType::f32},
                                      labels_ ? target_of(inputs_, *labels_, request) : TensorType{.shape = {1}}),
             .fingerprint = labels_ ? labels_->fingerprint(inputs_.fingerprint(0)) : 0,
             .inputs_name = inputs_.file().name(),
             .targets_name = (labels_ ? *labels_ : inputs_).file().name()};
    if (ids) info_.encoding.id_count = static_cast<int64_t>(largest_input(inputs_, int64_t{1} << 27)) + 1;
    info_.spec.fields.front().ids = info_.encoding.id_count;
    if (!ids && inputs_.header().element.code == "u1") {
      info_.spec.fields.front().type.dtype = DType::u8;
      info_.encoding.input_divisor = largest_byte;
    }
    if (request.encoding != nullptr) info_.encoding.class_names = request.encoding->class_names;
  }

  const SourceInfo& info() const override { return info_; }

  void read(int64_t id, SampleKey /*key*/, SampleBuffers fields) const override {
    if (!fields[0].empty()) fill_input(id, fields[0]);
    if (!fields[1].empty()) fill_target(id, fields[1]);
  }

  void fill_input(int64_t id, std::span<std::byte> input) const {
    if (info_.spec.input().dtype == DType::i32) {
      read_whole(inputs_, id, input, [&](float value) {
        refuse("{}: sample {} has the value {}, which is not an id for an embedding.\n  Save whole numbers below {}.",
               info_.inputs_name, id, value, static_cast<int64_t>(whole_limit));
      });
    } else if (info_.spec.input().dtype == DType::u8) {
      inputs_.read_bytes(id, input);
    } else {
      inputs_.read(id, elements_of<float>(input));
    }
  }

  void fill_target(int64_t id, std::span<std::byte> target) const {
    if (!labels_) {
      std::ranges::fill(target, std::byte{0});
    } else if (info_.spec.target().dtype == DType::f32) {
      labels_->read(id, elements_of<float>(target));
    } else {
      read_whole(*labels_, id, target, [&](float label) {
        refuse("{}: sample {} has the label {}, which is not a class number.\n  {}", info_.targets_name, id, label,
               std::isfinite(label) ? regression_advice : "Give that sample a class, or remove it.");
      });
    }
  }

  void check_unchanged() const override {
    inputs_.file().check_unchanged();
    if (labels_) labels_->file().check_unchanged();
  }

 private:
  template <typename Refuse>
  static void read_whole(const Array& array, int64_t id, std::span<std::byte> into, const Refuse& refuse_value) {
    array.read(id, elements_of<float>(into));
    // Each float becomes an integer where it lies, so both are copied as bytes.
    for (size_t at = 0; at < into.size(); at += sizeof(float)) {
      float value = 0;
      std::memcpy(&value, &into[at], sizeof value);
      if (!is_whole(value)) refuse_value(value);
      const auto whole = static_cast<int32_t>(value);
      std::memcpy(&into[at], &whole, sizeof whole);
    }
  }

  Array inputs_;
  std::optional<Array> labels_;
  SourceInfo info_;
};

/// Pixels that were bytes in training are easily saved later as floats from 0 to 255.
void check_scale(const Array& inputs, const Encoding& trained) {
  constexpr float far_above_one = 16;
  if (trained.input_divisor == 1 || inputs.header().element.code == "u1") return;
  const float largest = largest_input(inputs, 1 << 16);
  if (largest < far_above_one) return;
  refuse(
      "{} has values up to {}, but the training inputs were uint8, which become 0 to 1.\n"
      "  Save it as uint8 too, or divide it by 255.",
      inputs.file().name(), largest);
}

/// The other way round, only the user knows: the training floats may have run to 1, or to 255.
std::vector<Notice> warn_of_scale(const Array& inputs, const SourceRequest& request) {
  const bool was_plain_array = request.encoding != nullptr && request.id_inputs.empty() &&
                               request.encoding->input_divisor == 1 && request.encoding->class_names.empty();
  if (!was_plain_array || inputs.header().element.code != "u1") return {};
  return {{.text = fmt::format("{} is uint8, which becomes 0 to 1.\n  If the training inputs ran to 255, save it as "
                               "float32.",
                               inputs.file().name()),
           .warning = true}};
}

}  // namespace

SourceOpener pair_arrays(std::filesystem::path inputs, std::filesystem::path labels,
                         Array (*open)(const std::filesystem::path&)) {
  return [inputs = std::move(inputs), labels = std::move(labels), open](const SourceRequest& request) {
    if (request.targets.negatives) {
      refuse(
          "\"negative_sampling\" learns from edges, but {} is an array.\n  Save two nodes a line as text, and set "
          "\"format\" to \"edges\".",
          inputs.string());
    }
    Array input_array = open(inputs);
    if (request.encoding != nullptr) check_scale(input_array, *request.encoding);
    std::optional<Array> label_array;
    if (request.use != SourceUse::predict) label_array = open(labels);
    if (request.use == SourceUse::train && request.edition() > 1) {
      if (request.id_inputs.empty()) check_fits_floats(input_array);
      if (request.targets.wants_quantities()) check_fits_floats(*label_array);
    }
    OpenedSource opened{.notices = warn_of_scale(input_array, request)};
    input_array.list_parts(opened.parts);
    if (label_array) label_array->list_parts(opened.parts);
    if (!input_array.header().column_major) {
      opened.hashes.quick = [input_array](int64_t id) { return input_array.quick_hash(id); };
    }
    opened.source = std::make_shared<ArraySource>(std::move(input_array), std::move(label_array), request);
    return opened;
  };
}

}  // namespace lockstep
