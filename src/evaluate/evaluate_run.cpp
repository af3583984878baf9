#include "lockstep/data/passes.hpp"
#include "lockstep/evaluate/scoring.hpp"
#include "lockstep/guard/guards.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "lockstep/setup/interactions.hpp"
#include "lockstep/setup/missing_targets.hpp"
#include "lockstep/setup/run_setup.hpp"
#include "lockstep/setup/saved_run.hpp"

namespace lockstep {
namespace {

void warn(const Environment& environment, std::string text) {
  if (environment.world.is_leader()) environment.terminal.publish(Notice{.text = std::move(text), .warning = true});
}

RunSetup reopen_setup(World& world, const SavedRun& saved) try {
  return open_setup(world, saved.options);
} catch (const SharedError& error) {
  if (error.code() != ExitCode::bad_input) throw;
  throw SharedError(error.code(),
                    fmt::format("{}\n  This is the run's own data. If it has moved, say where, as in --set "
                                "data.train.path=NEW; or score another file with --data.",
                                error.what()));
}

}  // namespace

EvalEvent evaluate_on(const Environment& environment, const SavedRun& saved, const Dataset& data) {
  World& world = environment.world;
  if (const std::optional<std::string> problem = describe_missing_targets(data)) {
    throw SharedError(ExitCode::bad_input, *problem + "\n  That leaves nothing to score.");
  }
  Workload workload = saved.workload();
  workload.eval_samples = data.size();
  workload.eval_lengths = data.lengths();
  warn_of_interactions(world, saved.options, saved.model, workload, world.size(), environment.terminal);
  Device device = environment.open_device(saved.options);
  Runtime runtime(world, device, saved.model, workload);
  runtime.set_weights(saved.weights);
  const EvalEvent evaluation = Scorer(world, runtime, environment.terminal).score(data, saved.step).value();
  if (evaluation.samples == 0) {
    throw SharedError(ExitCode::bad_input,
                      "no sample can be scored, since each that has a target holds a NaN or an infinity\n  Fill in the "
                      "missing values.");
  }
  if (const std::vector<int64_t>& outliers = data.targets().outliers.sample_ids; !outliers.empty()) {
    warn(environment, fmt::format("the target of sample {} is over 100 times as far out as nearly all others, and is "
                                  "scored as it is.\n  Correct it if it is a typing error.",
                                  outliers.front()));
  }
  if (const auto missed = warn_of_missed_classes(evaluation, saved.model.objective().traits().takes_class_weights))
    warn(environment, *missed);
  return evaluation;
}

EvalEvent evaluate_run(const Environment& environment, const RunChoice& choice) {
  SavedRun saved = open_run(environment, choice);
  const RunSetup setup = reopen_setup(environment.world, saved);
  saved.model = setup.model;  // An override may have given the samples another size.
  saved.model.keep_frozen_as_in(saved.weights);

  if (!setup.eval_outliers.sample_ids.empty() && setup.options.guards.spike == GuardPolicy::recover)
    warn(environment, setup.data.notices.back().text);
  if (!setup.data.eval && (setup.options.data.eval || setup.options.data.holdout > 0)) {
    throw SharedError(
        ExitCode::bad_input,
        "the run's evaluation data has no targets: every label is ignored.\n  Score another file with --data.");
  }
  const std::string key = setup.data.eval ? "data.eval" : "data.train";
  if (!setup.data.eval) warn(environment, "the run has no data.eval or data.holdout, so this scores its training data");
  if (choice.overrides.empty() && saved.identity.fingerprints[key] != setup.identity.fingerprints.at(key)) {
    warn(environment, key + " has changed since the checkpoint was saved");
  } else if (choice.overrides.empty() && !setup.data.parts.empty()) {
    on_leader(environment.world, "checking the data", [&] {
      const std::string changed = ContentHashes(setup.data.parts, saved.content_hashes).compare().changed;
      if (!changed.empty()) warn(environment, changed + " has changed since the checkpoint was saved");
    });
  }
  return evaluate_on(environment, saved, setup.data.eval ? *setup.data.eval : setup.data.train.for_evaluation());
}

}  // namespace lockstep
