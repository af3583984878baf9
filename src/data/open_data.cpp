#include "lockstep/data/open_data.hpp"

#include <algorithm>

#include "data/augment/augment.hpp"
#include "data/augment/placed_targets.hpp"
#include "data/pipeline/as_floats.hpp"
#include "data/pipeline/conform.hpp"
#include "data/pipeline/holdout.hpp"
#include "data/pipeline/normalize.hpp"
#include "data/pipeline/transformed_source.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

std::string list_inputs(const SampleSpec& spec) {
  std::vector<std::string> names;
  for (const Field& input : spec.inputs()) names.push_back(quote(input.name));
  return join_words(names);
}

void check_same_fields(const SourceInfo& train, const SourceInfo& eval) {
  if (!std::ranges::equal(train.spec.fields, eval.spec.fields, {}, &Field::name, &Field::name)) {
    refuse("\"data.train\" has the inputs {}, but \"data.eval\" has {}.\n  Give both the same names.",
           list_inputs(train.spec), list_inputs(eval.spec));
  }
  if ((train.spec.is_uneven() || eval.spec.is_uneven()) &&
      (train.spec.is_uneven() != eval.spec.is_uneven() || train.spec.input() != eval.spec.input())) {
    refuse("\"data.eval\" must have the format of \"data.train\", and its \"context\" of {}.",
           train.spec.input().elements());
  }
  for (size_t field = 0; field < train.spec.fields.size(); ++field) {
    const Shape& train_shape = train.spec.fields[field].type.shape;
    const Shape& eval_shape = eval.spec.fields[field].type.shape;
    if (train_shape == eval_shape) continue;
    refuse(
        "a sample of {} has the shape {}, but one of {} has {}.\n  \"data.eval\" must be shaped like \"data.train\".",
        eval.name_of(field), to_string(eval_shape), train.name_of(field), to_string(train_shape));
  }
}

class SourceOfEdition : public TransformedSource {
 public:
  SourceOfEdition(std::shared_ptr<const SampleSource> opened, int edition) : TransformedSource(std::move(opened)) {
    amend_info().encoding.edition = edition;
  }
};

/// An embedding of a named input gets a row for each id, also for those that only the evaluation data has.
class SourceWithIdsOf : public TransformedSource {
 public:
  SourceWithIdsOf(std::shared_ptr<const SampleSource> train, const SampleSpec& eval)
      : TransformedSource(std::move(train)) {
    std::vector<Field>& fields = amend_info().spec.fields;
    for (size_t field = 0; field < fields.size(); ++field)
      fields[field].ids = std::max(fields[field].ids, eval.fields[field].ids);
  }
};

/// Named classes are numbered in their own order, so a label that is written as the `ignore_index` may have another.
void check_ignore_index(const SourceInfo& info, const TargetRequest& targets) {
  if (!targets.wants_classes() ||
      targets.ignore_index.value_or(TargetRequest::default_ignore_index) == TargetRequest::default_ignore_index)
    return;
  const std::vector<std::string>& names = info.encoding.class_names;
  const auto named = std::ranges::find(names, std::to_string(*targets.ignore_index));
  if (named == names.end() || targets.ignores(named - names.begin())) return;
  // Its index will not do either if another label is written as that.
  const std::string index = std::to_string(named - names.begin());
  refuse("\"loss.ignore_index\" counts the classes from 0, and in {} the label {} is class {}.\n  {}",
         info.targets_name, *named, index,
         std::ranges::count(names, index) == 0
             ? fmt::format("To ignore it, set \"loss.ignore_index\" to {}, or remove those samples.", index)
             : "Remove \"loss.ignore_index\", and remove those samples or, in a table, give them the label -100.");
}

/// Its encoding has the request's edition, whatever the format made of it.
OpenedSource open_source(const SourceOpener& open, const SourceRequest& request) {
  OpenedSource opened = open(request);
  for (std::shared_ptr<const SampleSource>* source : {&opened.source, &opened.held_out}) {
    if (!*source || (*source)->info().encoding.edition == request.edition()) continue;
    *source = std::make_shared<SourceOfEdition>(*source, request.edition());
  }
  return opened;
}

/// Images that are bytes stay so, and cross to the device at a quarter of the size, if they are in `partner` too: one
/// model reads both.
std::shared_ptr<const SampleSource> prepared(std::shared_ptr<const SampleSource> source, const SourceInfo& partner,
                                             const DataOptions& options, const TargetRequest& targets) {
  const auto has_bytes = [&](const SourceInfo& info, size_t field) {
    return info.spec.fields[field].type.dtype == DType::u8 && info.spec.is_image(field) &&
           keeps_bytes(options.reading.augment, info);
  };
  const SourceInfo& own = source->info();
  source = as_floats(source, [&](size_t field) { return has_bytes(own, field) && has_bytes(partner, field); });
  // As in torchvision, normalising comes last, so a crop's padding is black.
  if (!options.reading.augment.empty()) {
    source = augmented(source, options.reading.augment, static_cast<int32_t>(targets.ignore_index.value_or(0)));
  }
  return options.normalize ? normalized(source, *options.normalize) : source;
}

void open_evaluation_data(const DataOptions& options, SourceRequest request, OpenedSource& train) {
  request.use = SourceUse::eval;
  request.holdout = 0;
  request.encoding = &train.source->info().encoding;
  request.stored_split = nullptr;
  const OpenedSource eval = open_source(options.eval, request);
  check_same_fields(train.source->info(), eval.source->info());
  train.held_out = eval.source;
  if (const SampleSpec& spec = eval.source->info().spec; spec.has_named_inputs()) {
    train.source = std::make_shared<SourceWithIdsOf>(train.source, spec);
  }
  train.notices.insert(train.notices.end(), eval.notices.begin(), eval.notices.end());
  train.parts.insert(train.parts.end(), eval.parts.begin(), eval.parts.end());
}

}  // namespace

DataSets open_data(const DataOptions& options, uint64_t seed, const TargetRequest& targets,
                   const std::set<std::string>& id_inputs) {
  const SourceRequest request{.seed = seed,
                              .targets = targets,
                              .id_inputs = id_inputs,
                              .holdout = options.holdout,
                              .begun_with = options.begun_with.get(),
                              .stored_split = options.stored_split.get(),
                              .reading = options.reading};
  OpenedSource opened = open_source(options.train, request);
  check_ignore_index(opened.source->info(), targets);
  if (options.eval) open_evaluation_data(options, request, opened);
  const auto train =
      prepared(opened.source, (opened.held_out ? opened.held_out : opened.source)->info(), options, targets);
  check_target_stays(*opened.source, request, opened.notices);
  if (options.holdout > 0 && !opened.held_out && opened.held_out_ids.empty()) hold_out(opened, request);

  DataSets sets{.train = Dataset(train, targets, std::move(opened.held_out_ids)),
                .notices = std::move(opened.notices),
                .parts = std::move(opened.parts)};
  if (opened.split) sets.split = std::make_shared<const Split>(std::move(*opened.split));
  if (opened.held_out) {
    sets.eval = Dataset(prepared(opened.held_out, opened.source->info(), options, targets), targets).for_evaluation();
  } else if (options.holdout > 0) {
    sets.eval = sets.train.the_others().for_evaluation();
  }
  return sets;
}

DataSets open_like_training(const DataOptions& options, SourceRequest request, const SampleSpec& spec, bool to_grey) {
  request.reading = options.reading;
  OpenedSource opened = options.train(request);
  const auto source = conformed(opened.source, spec, request, to_grey);
  return {
      .train = Dataset(prepared(source, source->info(), options, request.targets), request.targets).for_evaluation(),
      .notices = std::move(opened.notices),
      .kept = std::move(opened.kept)};
}

}  // namespace lockstep
