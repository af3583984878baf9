#include "lockstep/data/dataset.hpp"

#include <algorithm>

#include "data/pipeline/target_summary.hpp"
#include "data/table/parsing/words.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

void check_ids(std::span<const int32_t> ids, std::span<const int64_t> limits, const TargetRequest* labels,
               const std::string& file, int64_t id) {
  if (limits.empty()) return;
  const bool by_element = limits.size() > 1;
  for (size_t at = 0; at < ids.size(); ++at) {
    const int32_t value = ids[at];
    const int64_t limit = limits[by_element ? at : 0];
    if ((value >= 0 && value < limit) || limit == 0 || (labels != nullptr && labels->ignores(value))) continue;
    refuse("{}: sample {} has the id {}{}, but the model knows only 0 to {}.\n  {}", file, id, value,
           by_element ? fmt::format(" at position {}", at) : "", limit - 1,
           value < 0 ? "Number the ids from 0." : "Give the model a larger vocabulary.");
  }
}

constexpr int32_t void_pixel = 255;

/// As a mask of two classes is, when it was saved as an image. To ignore 255 would leave one class.
bool is_black_and_white(const TargetSummary& targets) {
  const auto classes = std::ranges::count_if(targets.class_counts, [](int64_t count) { return count > 0; });
  return targets.lowest.label == 0 && targets.highest.label == void_pixel && classes == 2;
}

/// The labels that data sets use for "no class", such as 255 for the unlabelled pixels of a mask.
bool looks_like_ignore_index(int32_t label, const TargetSummary& targets, int64_t model_classes) {
  if (label < 0) return true;
  if (label != void_pixel || model_classes >= void_pixel) return false;
  const auto between = std::span(targets.class_counts).subspan(model_classes, void_pixel - model_classes);
  return std::ranges::all_of(between, [](int64_t count) { return count == 0; });
}

std::string advise_on_labels(const TargetSummary& targets, int64_t model_classes, bool tokens) {
  const int64_t lowest = targets.lowest.label;
  const int64_t highest = targets.highest.label;
  if (tokens && lowest >= 0) {
    return fmt::format("The ids run up to {}. Use the model's own tokenizer, or raise \"model.vocab_size\".", highest);
  }
  if (lowest == 1 && highest == model_classes) {
    return fmt::format("The labels run from 1 to {}, but classes count from 0. Subtract 1 from them.", highest);
  }
  if (is_black_and_white(targets)) return "The only labels are 0 and 255, but classes count from 0. Save labels > 0.";
  if (const auto stray = static_cast<int32_t>(lowest < 0 ? lowest : highest);
      looks_like_ignore_index(stray, targets, model_classes)) {
    return fmt::format("Number the classes from 0. If {0} stands for no class, set \"loss.ignore_index\" to {0}.",
                       stray);
  }
  return fmt::format("The labels run from {} to {}. Give the last layer {} outputs, or correct the labels.", lowest,
                     highest, highest + 1);
}

}  // namespace

Dataset::Dataset(std::shared_ptr<const SampleSource> source, TargetRequest targets, std::vector<int64_t> left_out)
    : source_(std::move(source)),
      request_(std::move(targets)),
      ids_(std::make_shared<const std::vector<int64_t>>(std::move(left_out))) {
  describe_selection();
}

Dataset Dataset::the_others() const {
  Dataset others = *this;
  others.all_but_these_ = !all_but_these_;
  others.describe_selection();
  return others;
}

Dataset Dataset::without(std::span<const int64_t> ids) const {
  std::vector<int64_t> left_out;
  int64_t index = 0;
  for (int64_t id = 0; id < source_->info().samples; ++id) {
    const bool is_member = index < size_ && sample_id(index) == id;
    if (is_member) ++index;
    if (!is_member || std::ranges::count(ids, id) > 0) left_out.push_back(id);
  }
  Dataset rest = *this;
  rest.ids_ = std::make_shared<const std::vector<int64_t>>(std::move(left_out));
  rest.all_but_these_ = true;
  rest.describe_selection();
  return rest;
}

void Dataset::describe_selection() {
  const SourceInfo& info = source_->info();
  size_ = all_but_these_ ? info.samples - std::ssize(*ids_) : std::ssize(*ids_);
  expect(size_ > 0, "a dataset has samples");
  fingerprint_ = hash_bytes(std::as_bytes(std::span(*ids_)), all_but_these_ ? info.fingerprint : ~info.fingerprint);
  targets_ = std::make_shared<const TargetSummary>(summarize_targets(*this));
}

int64_t Dataset::classes() const {
  if (!request_.wants_classes()) return 0;
  return std::max<int64_t>(
      {int64_t{targets_->highest.label} + 1, source_->info().classes, std::ssize(encoding().class_names)});
}

int64_t Dataset::sample_id(int64_t index) const {
  expect(index >= 0 && index < size_, "an index lies within its dataset");
  const std::vector<int64_t>& ids = *ids_;
  if (!all_but_these_) return ids[index];
  // The k-th id that is left out has ids[k] - k kept samples before it.
  const auto comes_before = [&](const int64_t& id) { return id - (&id - ids.data()) <= index; };
  return index + (std::ranges::partition_point(ids, comes_before) - ids.begin());
}

LengthAt Dataset::lengths() const {
  if (!spec().is_uneven()) return {};
  return [data = *this](int64_t index) { return data.source().length_of(data.sample_id(index)); };
}

void Dataset::read(int64_t id, SampleKey key, SampleBuffers fields) const {
  const SourceInfo& info = source_->info();
  expect(id >= 0 && id < info.samples, "a sample's id lies within its file");
  const auto fits = [](std::span<std::byte> buffer, const Field& field) { return buffer.size() == field.type.bytes(); };
  expect(std::ranges::equal(fields, info.spec.fields, fits), "a sample is read into memory of its size");
  source_->read(id, draws_ ? key : std::nullopt, fields);
  if (clips_outliers_) clip_if_outlier(*targets_, id, elements_of<float>(fields.back()));
  for (size_t field = 0; field < limits_.size(); ++field) {
    const TargetRequest* labels = info.spec.fields[field].is_target ? &request_ : nullptr;
    std::span<const int32_t> ids = elements_of<int32_t>(fields[field]);
    if (info.spec.is_uneven() && labels == nullptr) ids = ids.first(source_->length_of(id).tokens);
    check_ids(ids, limits_[field], labels, info.name_of(field), id);
  }
}

Dataset Dataset::for_evaluation() const {
  Dataset copy = *this;
  copy.draws_ = false;
  return copy;
}

Dataset Dataset::with_outliers_clipped() const {
  Dataset copy = *this;
  copy.clips_outliers_ = true;
  return copy;
}

Dataset Dataset::within(const IdLimits& limits) const {
  Dataset copy = *this;
  copy.limits_.clear();
  for (const Field& field : spec().fields) {
    std::vector<int64_t>& limit = copy.limits_.emplace_back();
    if (field.type.dtype != DType::i32) continue;
    if (field.is_target && limits.targets.value_or(0) > 0) {
      limit = {limits.targets.value_or(0)};
    } else if (limits.inputs.contains(field.name)) {
      limit = {limits.inputs.at(field.name)};
    } else if (limits.elements.contains(field.name)) {
      limit = limits.elements.at(field.name);
    }
  }
  return copy;
}

void Dataset::check_has_two_classes() const {
  const bool has_class = !targets_->class_counts.empty() && spec().target_elements() == 1;
  const int32_t label = targets_->lowest.label;
  // Training on one sample is a way to test a model.
  if (!has_class || request_.as_given || size_ == 1 || label != targets_->highest.label) return;
  const std::vector<std::string>& names = encoding().class_names;
  refuse(
      "{} has only one class: every training sample has the label {}, so there is nothing to tell apart.\n"
      "  Check that these are the right labels, and that the data is complete.",
      source_->info().targets_name,
      label >= 0 && label < std::ssize(names) ? quote(names[label]) : std::to_string(label));
}

void Dataset::check_labels(int64_t model_classes) const {
  if (!request_.wants_classes() || (request_.as_given && model_classes == 0)) return;
  if (const std::vector<std::string>& names = encoding().class_names; std::ssize(names) > model_classes) {
    refuse(
        "{} has {} classes, but the model has {}. The classes: {}.\n  Give the last layer {} outputs, or correct the "
        "labels.",
        source_->info().targets_name, names.size(), count_of(model_classes, "output"), list_some(names), names.size());
  }
  const LabelledSample& suspect = targets_->lowest.label < 0 ? targets_->lowest : targets_->highest;
  if (suspect.label >= 0 && suspect.label < model_classes) return;
  refuse("{}: sample {} has the label {}, which is not a class of a model with {}.\n  {}", source_->info().targets_name,
         suspect.sample_id, suspect.label, count_of(model_classes, "output"),
         advise_on_labels(*targets_, model_classes, spec().target_elements() > 1 && spec().input() == spec().target()));
}

}  // namespace lockstep
