#include "lockstep/data/open_data.hpp"

#include "data/augment/augment.hpp"
#include "data/augment/placed_targets.hpp"
#include "data/pipeline/as_floats.hpp"
#include "data/pipeline/conform.hpp"
#include "data/pipeline/holdout.hpp"
#include "data/pipeline/normalize.hpp"

namespace lockstep {
namespace {

void check_same_shapes(const SourceInfo& train, const SourceInfo& eval) {
  const auto check = [](const Shape& train_shape, const std::string& train_name, const Shape& eval_shape,
                        const std::string& eval_name) {
    if (train_shape == eval_shape) return;
    refuse(
        "a sample of {} has the shape {}, but one of {} has {}.\n  \"data.eval\" must be shaped like \"data.train\".",
        eval_name, to_string(eval_shape), train_name, to_string(train_shape));
  };
  check(train.spec.input.shape, train.inputs_name, eval.spec.input.shape, eval.inputs_name);
  check(train.spec.target.shape, train.targets_name, eval.spec.target.shape, eval.targets_name);
}

class SourceOfEdition : public SampleSource {
 public:
  SourceOfEdition(std::shared_ptr<const SampleSource> source, int edition)
      : source_(std::move(source)), info_(source_->info()) {
    info_.encoding.edition = edition;
  }

  const SourceInfo& info() const override { return info_; }
  void read_input(int64_t id, SampleKey key, std::span<std::byte> input) const override {
    source_->read_input(id, key, input);
  }
  void read_target(int64_t id, std::span<std::byte> target) const override { source_->read_target(id, target); }
  std::string place_of(int64_t id) const override { return source_->place_of(id); }
  void check_unchanged() const override { source_->check_unchanged(); }

 private:
  std::shared_ptr<const SampleSource> source_;
  SourceInfo info_;
};

/// Its encoding has the request's edition, whatever the format made of it.
OpenedSource open_source(const SourceOpener& open, const SourceRequest& request) {
  OpenedSource opened = open(request);
  for (std::shared_ptr<const SampleSource>* source : {&opened.source, &opened.held_out}) {
    if (!*source || (*source)->info().encoding.edition == request.edition()) continue;
    *source = std::make_shared<SourceOfEdition>(*source, request.edition());
  }
  return opened;
}

bool stays_bytes(const SampleSource& source, const DataOptions& options) {
  return source.info().spec.input.dtype == DType::u8 && keeps_bytes(options.reading.augment, source.info());
}

std::shared_ptr<const SampleSource> prepared(std::shared_ptr<const SampleSource> source, const DataOptions& options) {
  if (!stays_bytes(*source, options)) source = as_floats(source);
  // As in torchvision, normalising comes last, so a crop's padding is black.
  if (!options.reading.augment.empty()) source = augmented(source, options.reading.augment);
  return options.normalize ? normalized(source, *options.normalize) : source;
}

}  // namespace

DataSets open_data(const DataOptions& options, uint64_t seed, TargetKind targets, InputKind inputs) {
  const SourceRequest request{.seed = seed,
                              .targets = targets,
                              .inputs = inputs,
                              .holdout = options.holdout,
                              .begun_with = options.begun_with.get(),
                              .stored_split = options.stored_split.get(),
                              .reading = options.reading};
  OpenedSource opened = open_source(options.train, request);
  auto train = prepared(opened.source, options);
  check_target_stays(*opened.source, request, opened.notices);
  if (options.eval) {
    const OpenedSource eval = open_source(options.eval, {.seed = seed,
                                                         .targets = targets,
                                                         .inputs = inputs,
                                                         .use = SourceUse::eval,
                                                         .encoding = &train->info().encoding,
                                                         .begun_with = options.begun_with.get(),
                                                         .reading = options.reading});
    check_same_shapes(train->info(), eval.source->info());
    opened.held_out = eval.source;
    // One model reads both.
    if (stays_bytes(*opened.source, options) != stays_bytes(*eval.source, options)) {
      train = prepared(as_floats(opened.source), options);
      opened.held_out = as_floats(eval.source);
    }
    opened.notices.insert(opened.notices.end(), eval.notices.begin(), eval.notices.end());
    opened.parts.insert(opened.parts.end(), eval.parts.begin(), eval.parts.end());
  }
  if (options.holdout > 0 && !opened.held_out && opened.held_out_ids.empty()) hold_out(opened, request);

  DataSets sets{.train = Dataset(train, std::move(opened.held_out_ids)),
                .notices = std::move(opened.notices),
                .parts = std::move(opened.parts)};
  if (opened.split) sets.split = std::make_shared<const Split>(std::move(*opened.split));
  if (opened.held_out) {
    sets.eval = Dataset(prepared(opened.held_out, options)).for_evaluation();
  } else if (options.holdout > 0) {
    sets.eval = sets.train.the_others().for_evaluation();
  }
  return sets;
}

DataSets open_like_training(const DataOptions& options, SourceRequest request, const SampleSpec& spec, bool to_grey) {
  request.reading = options.reading;
  OpenedSource opened = options.train(request);
  return {.train = Dataset(prepared(conformed(opened.source, spec, request, to_grey), options)).for_evaluation(),
          .notices = std::move(opened.notices),
          .kept = std::move(opened.kept)};
}

}  // namespace lockstep
