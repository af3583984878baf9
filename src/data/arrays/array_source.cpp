#include "data/arrays/array_source.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "data/arrays/array_scale.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

constexpr double largest_byte = 255;
constexpr std::string_view regression_advice = R"(To predict numbers instead of classes, set "loss.type" to "mse".)";

/// A field, and the array that holds it.
struct FieldArray {
  Field field;
  Array array;
};

FieldArray as_input(const std::string& name, Array array, bool holds_ids) {
  Field field{.name = name, .type = {.shape = array.sample_shape()}};
  if (holds_ids) {
    field.type.dtype = DType::i32;
    field.ids = static_cast<int64_t>(largest_value(array, int64_t{1} << 27)) + 1;
    // As in PyTorch, an embedding makes one vector of a single id. Unnamed ids are a sequence.
    if (name != default_input_name && array.header().shape.size() == 1) field.type.shape.clear();
  } else if (array.holds_bytes()) {
    field.type.dtype = DType::u8;
  }
  return {.field = std::move(field), .array = std::move(array)};
}

bool look_one_hot(const Array& labels) {
  constexpr int64_t looked_at = 64;
  std::vector<float> row(element_count(labels.sample_shape()));
  for (int64_t id = 0; id < std::min(labels.samples(), looked_at); ++id) {
    labels.read(id, row);
    if (std::ranges::count(row, 1.0F) != 1 || std::ranges::count(row, 0.0F) != std::ssize(row) - 1) return false;
  }
  return true;
}

/// One label for each sample, or for each of its tokens or pixels.
Shape shape_of_classes(const Array& labels, std::span<const FieldArray> inputs) {
  Shape shape = labels.sample_shape();
  if (element_count(shape) == 1) return {};
  const std::string problem = fmt::format("{} has the shape {}, but class labels are one number a sample",
                                          labels.file().name(), to_string(labels.header().shape));
  if (inputs.size() == 1 && inputs.front().field.type.elements() == 1) {
    refuse("{}, as in {}.\n  \"inputs\" and \"labels\" seem to be swapped.", problem,
           inputs.front().array.file().name());
  }
  const auto has_such_an_axis = [&](const FieldArray& input) {
    const TensorType& type = input.field.type;
    if (std::ranges::count(type.shape, shape.front()) == 0) return false;
    return type.dtype == DType::i32 || (type.shape.size() > 1 && !look_one_hot(labels));
  };
  if (shape.size() > 1 || std::ranges::any_of(inputs, has_such_an_axis)) return shape;
  refuse("{}.\n  If they are one-hot, save labels.argmax(axis=1). {}", problem, regression_advice);
}

FieldArray as_target(Array labels, std::span<const FieldArray> inputs, const TargetRequest& targets) {
  TensorType type{labels.sample_shape(), targets.wants_classes() ? DType::i32 : DType::f32};
  if (targets.wants_classes() && !targets.as_given) type.shape = shape_of_classes(labels, inputs);
  return {.field = {.name = default_target_name, .type = type, .is_target = true}, .array = std::move(labels)};
}

void check_same_samples(const Array& first, const Array& other, std::string_view what) {
  if (first.samples() == other.samples()) return;
  refuse("{} has {}, but {} has {}.\n  The first axis of both files must count the same samples.", first.file().name(),
         count_of(first.samples(), "sample"), other.file().name(), count_of(other.samples(), what));
}

SourceInfo describe_arrays(std::span<const FieldArray> arrays, const Encoding* trained) {
  SourceInfo info{.samples = arrays.front().array.samples()};
  std::vector<std::string> byte_inputs;
  for (const auto& [field, array] : arrays) {
    info.spec.fields.push_back(field);
    if (field.is_target) {
      info.targets_name = array.file().name();
    } else {
      info.input_files.push_back(array.file().name());
    }
    const bool is_named = !field.is_target && field.name != default_input_name;
    if (is_named) info.fingerprint = hash_bytes(std::as_bytes(std::span(field.name)), info.fingerprint);
    if (field.type.dtype == DType::u8) byte_inputs.push_back(field.name);
    info.fingerprint = array.fingerprint(info.fingerprint);
  }
  info.inputs_name = join_words(info.input_files);
  if (!info.spec.has_target()) info.targets_name = info.inputs_name;
  if (info.spec.inputs().size() > 1) {
    info.encoding.byte_inputs = std::move(byte_inputs);
  } else {
    info.encoding.id_count = info.spec.fields.front().ids;
    if (!byte_inputs.empty()) info.encoding.input_divisor = largest_byte;
  }
  if (trained != nullptr) info.encoding.class_names = trained->class_names;
  return info;
}

[[noreturn]] void refuse_as_integer(const FieldArray& from, int64_t id, double value) {
  const std::string& file = from.array.file().name();
  const bool is_narrow = from.array.header().element.size <= sizeof(float) && value != std::floor(value);
  const std::string shown = is_narrow ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
  if (from.field.is_target) {
    refuse("{}: sample {} has the label {}, which is not a class number.\n  {}", file, id, shown,
           std::isfinite(value) ? regression_advice : "Give that sample a class, or remove it.");
  }
  refuse(
      "{}: sample {} has the value {}, which is not an id for an embedding.\n"
      "  Save integers below 2^31. To number ids from 0, save numpy.unique(ids, return_inverse=True)[1].",
      file, id, shown);
}

void read_integers(const FieldArray& from, int64_t id, std::span<int32_t> into) {
  thread_local std::vector<double> values;
  values.resize(into.size());
  from.array.read(id, values);
  const double limit = from.array.id_limit();
  for (size_t i = 0; i < into.size(); ++i) {
    into[i] = std::abs(values[i]) < limit ? static_cast<int32_t>(values[i]) : 0;
    if (into[i] != values[i]) refuse_as_integer(from, id, values[i]);
  }
}

class ArraySource : public SampleSource {
 public:
  ArraySource(std::vector<FieldArray> arrays, const Encoding* trained)
      : arrays_(std::move(arrays)), info_(describe_arrays(arrays_, trained)) {}

  const SourceInfo& info() const override { return info_; }

  void read(int64_t id, SampleKey /*key*/, SampleBuffers fields) const override {
    for (size_t field = 0; field < fields.size(); ++field) {
      if (fields[field].empty()) continue;
      const FieldArray& from = arrays_[field];
      if (from.field.type.dtype == DType::i32) {
        read_integers(from, id, elements_of<int32_t>(fields[field]));
      } else if (from.field.type.dtype == DType::u8) {
        from.array.read_bytes(id, fields[field]);
      } else {
        from.array.read(id, elements_of<float>(fields[field]));
      }
    }
  }

  void check_unchanged() const override {
    for (const FieldArray& one : arrays_) one.array.file().check_unchanged();
  }

 private:
  std::vector<FieldArray> arrays_;
  SourceInfo info_;
};

/// None if an array is column-major, since its samples are then not in one piece.
SampleHashes quick_hashes(std::vector<FieldArray> inputs) {
  if (std::ranges::any_of(inputs, [](const FieldArray& one) { return one.array.header().column_major; })) return {};
  return {.quick = [inputs = std::move(inputs)](int64_t id) {
    uint64_t hash = 0;
    for (const FieldArray& input : inputs) hash = input.array.quick_hash(id, hash);
    return hash;
  }};
}

/// A lone row of bytes is most often a flattened image. Among other inputs, it may be ages or flags.
void warn_of_scaled_features(std::span<const FieldArray> inputs, std::vector<Notice>& notices) {
  if (inputs.size() == 1) return;
  for (const auto& [field, array] : inputs) {
    if (field.type.dtype != DType::u8 || field.type.shape.size() > 1) continue;
    notices.push_back({.text = fmt::format("{} is uint8, so the input {} is divided by 255, as pixels are.\n"
                                           "  To keep its values, save it as float32.",
                                           array.file().name(), quote(field.name)),
                       .warning = true});
  }
}

void check_request(const ArrayFiles& files, const SourceRequest& request) {
  const TargetRequest& targets = request.targets;
  if (targets.negatives) {
    refuse(
        "\"{}\" learns from edges, but {} is an array.\n  Save two nodes a line as text, and set \"format\" to "
        "\"edges\".",
        targets.asked_by, files.inputs.begin()->second.string());
  }
  if (!files.labels && targets.type != TargetRequest::Type::none && request.use != SourceUse::predict) {
    refuse(
        "\"{}.labels\" is missing, but \"{}\" needs labels.\n  Name their file. To reconstruct an input, name that "
        "one.",
        files.key, targets.asked_by);
  }
}

}  // namespace

SourceOpener pair_arrays(ArrayFiles files, Array (*open_file)(const std::filesystem::path&)) {
  // A file may be named twice, or be looked at before the data is opened, and unpacking it takes long.
  const auto open = [open_file, known = std::make_shared<std::map<std::filesystem::path, Array>>()](
                        const std::filesystem::path& path) {
    if (!known->contains(path)) known->emplace(path, open_file(path));
    return known->at(path);
  };
  return [files = std::move(files), open](const SourceRequest& request) {
    check_request(files, request);
    const bool checks_rounding = request.use == SourceUse::train && request.edition() > 1;
    OpenedSource opened;
    std::vector<FieldArray> arrays;
    for (const auto& [name, path] : files.inputs) {
      const bool holds_ids =
          request.id_inputs.contains(name) || (files.inputs.size() == 1 && !request.id_inputs.empty());
      const Array& array = arrays.emplace_back(as_input(name, open(path), holds_ids)).array;
      check_same_samples(arrays.front().array, array, "sample");
      if (holds_ids) continue;
      if (checks_rounding) check_fits_floats(array);
      if (request.encoding == nullptr) continue;
      if (const auto warning = check_scale(array, name, *request.encoding)) opened.notices.push_back(*warning);
    }
    if (request.use == SourceUse::train) warn_of_scaled_features(arrays, opened.notices);
    opened.hashes = quick_hashes(arrays);
    if (files.labels && request.use != SourceUse::predict && request.targets.type != TargetRequest::Type::none) {
      Array labels = open(*files.labels);
      check_same_samples(arrays.front().array, labels, "label");
      if (checks_rounding && request.targets.wants_quantities()) check_fits_floats(labels);
      arrays.push_back(as_target(std::move(labels), arrays, request.targets));
    }
    if (files.labels && request.use == SourceUse::train && request.targets.type == TargetRequest::Type::none) {
      opened.notices.push_back(
          {.text = fmt::format("The model takes no labels, so {} is not read.", files.labels->string())});
    }
    for (const FieldArray& one : arrays) one.array.list_parts(opened.parts);
    opened.source = std::make_shared<ArraySource>(std::move(arrays), request.encoding);
    return opened;
  };
}

}  // namespace lockstep
