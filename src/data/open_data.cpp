#include "lockstep/data/open_data.hpp"

#include "data/holdout.hpp"
#include "data/normalize.hpp"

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

}  // namespace

DataSets open_data(const DataOptions& options, uint64_t seed, TargetKind targets) {
  const auto prepared = [&](const std::shared_ptr<const SampleSource>& source) {
    return options.normalize ? normalized(source, *options.normalize) : source;
  };
  const auto train = prepared(options.train({.seed = seed, .targets = targets}));
  if (options.eval) {
    const auto eval = options.eval({.seed = seed, .targets = targets, .for_eval = true});
    check_same_shapes(train->info(), eval->info());
    return {.train = Dataset(train), .eval = Dataset(prepared(eval))};
  }
  if (options.holdout > 0) {
    const std::vector<int64_t> held_out = choose_holdout(*train, options.holdout, seed);
    return {.train = Dataset(train, {.ids = held_out}),
            .eval = Dataset(train, {.ids = held_out, .all_but_these = false})};
  }
  return {.train = Dataset(train)};
}

}  // namespace lockstep
