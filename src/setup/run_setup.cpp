#include "lockstep/setup/run_setup.hpp"

#include <algorithm>
#include <functional>

#include "lockstep/checkpoint/preview.hpp"
#include "lockstep/comm/cores.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/data/passes.hpp"
#include "lockstep/guard/evidence.hpp"
#include "lockstep/setup/agreement.hpp"
#include "lockstep/setup/archive.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "lockstep/setup/full_ranks.hpp"
#include "lockstep/setup/interactions.hpp"
#include "lockstep/setup/missing_targets.hpp"
#include "lockstep/system/say.hpp"
#include "lockstep/tokenizer/chat_template.hpp"
#include "setup/evaluation_outliers.hpp"

namespace lockstep {
namespace {

DataFacts facts_of(const Dataset& data) {
  return {.sample = data.spec(), .classes = data.classes(), .class_counts = data.targets().class_counts};
}

std::vector<ops::ChannelScale> scales_of(const Normalization& normalization) {
  const auto& [means, deviations] = normalization;
  std::vector<ops::ChannelScale> scales(std::max(means.size(), deviations.size()));
  for (size_t channel = 0; channel < scales.size(); ++channel) {
    scales[channel] = {.mean = static_cast<float>(means[channel % means.size()]),
                       .deviation = static_cast<float>(deviations[channel % deviations.size()])};
  }
  return scales;
}

int64_t count_steps(const RunOptions& options, const Sampler& sampler) {
  if (options.train.steps) return *options.train.steps;
  int64_t steps = 0;
  if (__builtin_mul_overflow(options.train.epochs.value_or(1), sampler.steps_per_epoch(), &steps)) {
    refuse("{}: \"train.epochs\" comes to more steps than can be counted", options.origin);
  }
  return steps;
}

RunSetup make_setup(const World& world, const RunOptions& options) {
  if (options.model.lora && !options.model.init_from) {
    refuse(
        "{}: \"model.lora\" would freeze weights that are random.\n  Give the pretrained ones as \"model.init_from\", "
        "or remove it.",
        options.origin);
  }
  DataSets data =
      open_data(data_options_on(world, options), options.seed, options.loss.targets, options.model.id_inputs);
  check_has_targets(data, options.train);
  data.train.check_has_two_classes();
  Model model = fit_model(options, facts_of(data.train));

  RunIdentity identity{.config = options.resolved, .fingerprints = {{"data.train", data.train.fingerprint()}}};
  if (const auto& exported = options.model.exported) {
    identity.fingerprints[archive_fingerprint_key] = fingerprint_of(*exported->archive);
  }
  data.train = checked_against(model, data.train);
  if (options.guards.spike == GuardPolicy::recover) data.train = data.train.with_outliers_clipped();
  if (data.eval) {
    data.eval = checked_against(model, *data.eval);
    identity.fingerprints["data.eval"] = data.eval->fingerprint();
  }
  const Sampler sampler({.samples = data.train.size(),
                         .global_batch = options.train.global_batch,
                         .seed = options.seed,
                         .shuffle = options.data.shuffle});
  RunSetup setup{.options = options,
                 .data = std::move(data),
                 .model = std::move(model),
                 .sampler = sampler,
                 .schedule = {.options = options.schedule,
                              .lr = options.optimizer.lr(),
                              .total_steps = count_steps(options, sampler)},
                 .identity = std::move(identity)};
  setup.keeps_shards = options.train.full_ranks && samples_interact(options, setup.model);
  set_evaluation_outliers_aside(setup);
  return setup;
}

}  // namespace

DataOptions data_options_on(const World& world, const RunOptions& options) {
  DataOptions data = options.data;
  data.reading.threads = cores_of_rank(world);
  data.reading.warn = [](std::string_view text) { say_warning(printable(text)); };
  return data;
}

Dataset checked_against(const Model& model, const Dataset& data) {
  const ObjectiveTraits traits = model.objective().traits();
  const IdLimits limits{.inputs = model.id_limits(),
                        .targets = std::max(traits.classes, traits.label_limit),
                        .elements = model.element_id_limits()};
  data.check_labels(*limits.targets);
  return data.within(limits);
}

Model fit_model(const RunOptions& options, DataFacts data) try {
  // The edges of older runs had a target that nothing read.
  if (options.loss.targets.negatives) std::erase_if(data.sample.fields, std::mem_fn(&Field::is_target));
  if (options.data.normalize) data.byte_scales = scales_of(*options.data.normalize);
  Model model(options.model, options.loss, std::move(data), options.optimizer.tensors);
  check_groups(options.optimizer, model.parameters());
  return model;
} catch (const Error& error) {
  fail(error.code(), "{}: {}", options.origin, error.what());
}

int64_t RunSetup::probe_samples() const {
  if (options.guards.stall == GuardPolicy::off) return 0;
  const ObjectiveTraits traits = model.objective().traits();
  const bool predicts_tokens = traits.classes > 0 && !traits.reports_classes;
  // Each token tries every unit, so a few sequences tell as much as many other samples.
  constexpr int64_t tokens_of_a_text = 32;
  const int64_t in_input = model.sample().is_uneven() ? tokens_of_a_text : 1;
  const int64_t tokens = predicts_tokens ? model.target().elements() : in_input;
  return std::min(std::clamp<int64_t>(8 * Probe::samples / tokens, 4, Probe::samples), data.train.size());
}

// It is shuffled whatever the config says, since a file may be sorted.
Sampler RunSetup::typical_sampler(int64_t samples) const {
  return Sampler({.samples = data.train.size(),
                  .global_batch = std::min(samples, data.train.size()),
                  .seed = options.seed,
                  .shuffle = true});
}

Workload RunSetup::workload() const {
  const LengthAt train_lengths = data.train.lengths();
  LengthAt probe_lengths;
  if (train_lengths && probe_samples() > 0) {
    probe_lengths = [train_lengths, typical = typical_sampler(probe_samples())](int64_t position) {
      return train_lengths(typical.index_at(1, position));
    };
  }
  std::optional<int64_t> micro_batch = options.train.micro_batch;
  const int full_ranks = options.train.full_ranks.value_or(0);
  if (full_ranks > 0) {
    const int64_t shard = shard_of(sampler.batch_size(1), {.ranks = full_ranks}).count;
    micro_batch = std::min(micro_batch.value_or(shard), shard);
  }
  return {.global_batch = options.train.global_batch,
          .micro_batch = micro_batch,
          .reproducible = options.train.reproducible,
          .full_ranks = keeps_shards ? full_ranks : 0,
          .train_samples = data.train.size(),
          .eval_samples = data.eval ? data.eval->size() : 0,
          .probe_samples = probe_samples(),
          .train_lengths = train_lengths,
          .eval_lengths = data.eval ? data.eval->lengths() : LengthAt(),
          .probe_lengths = probe_lengths,
          .seed = options.seed,
          .shuffle = options.data.shuffle,
          .balances = model.sample().lengths == Lengths::packed,
          .optimizer = options.optimizer,
          .clip_grad_norm = options.train.clip_grad_norm.value_or(0),
          .bucket_bytes = static_cast<size_t>(std::clamp(options.distributed.bucket_mb * 0x1p20, 1.0, 0x1p60)),
          .bf16_gradients = options.distributed.bf16_gradients,
          .shard_optimizer = options.distributed.shard_optimizer,
          .flag_nonfinite_ranks = options.guards.nonfinite != GuardPolicy::off,
          .capture = options.train.cuda_graph,
          .audits = options.distributed.audit_every > 0};
}

void follow_checkpoint(NamedFiles files, DataOptions& data) {
  data.stored_split = split_from_files(files);
  data.begun_with = std::make_shared<const Encoding>(encoding_from_files(std::move(files)));
}

RunOptions as_resumed(World& world, RunOptions options) {
  std::optional<Checkpoint> saved;
  on_leader(world, "loading the checkpoint", [&] { saved = preview_resume_point(options.run_dir); });
  broadcast(world, saved);
  options.data.reading.resumes = saved.has_value();
  world.together("loading the checkpoint", [&] {
    if (!saved) return;
    follow_checkpoint(std::move(saved->files), options.data);
    keep_passes_of(full_ranks_in(*saved, options.train), world.size(), options.train);
  });
  return options;
}

RunSetup open_setup(World& world, const RunOptions& options) {
  require_same_config(world, options.resolved);
  RunOptions complete = with_archive(world, options, /*fresh=*/true);
  // Hosts may be in different time zones, and midnight may fall between two ranks' starts.
  complete.data.reading.today = world.all_gather(ChatTemplate::today(), "loading the data").front();
  std::optional<RunSetup> setup;
  world.together("loading the data", [&] { setup.emplace(make_setup(world, complete)); });
  require_same_data(world, setup->identity.fingerprints);
  return std::move(*setup);
}

}  // namespace lockstep
