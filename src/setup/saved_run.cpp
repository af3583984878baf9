#include "lockstep/setup/saved_run.hpp"

#include "lockstep/data/inheritance.hpp"
#include "lockstep/data/passes.hpp"
#include "lockstep/setup/archive.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "lockstep/setup/data_facts.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

SavedRun open_run(const Environment& environment, const RunChoice& choice) {
  World& world = environment.world;
  std::optional<Checkpoint> saved;
  on_leader(world, "loading the checkpoint", [&] {
    saved = open_checkpoint(choice.run, environment.terminal, choice.best ? Pick::best : Pick::newest);
  });
  broadcast(world, saved);

  std::string content_hashes = saved->files.contains(content_file) ? saved->files.at(content_file) : "";
  RunOptions options;
  world.together("reading the config", [&] {
    Config config = Config::parse(saved->identity.config, choice.run, choice.overrides);
    config.allow_missing_files();
    options = read_run_options(config);
    follow_checkpoint(std::move(saved->files), options.data);
    if (options.model.init_from) options.data.reading.inheritance = own_inheritance(*options.data.begun_with);
  });
  if (options.model.exported) {
    options = with_saved_archive(world, std::move(options), choice.run,
                                 saved->identity.fingerprints[archive_fingerprint_key]);
  }
  // The oldest checkpoints leave the samples' types to their data.
  if (saved->data == "null") saved->data = to_text(open_setup(world, options).model.data());

  std::optional<SavedRun> run;
  world.together("building the model", [&] {
    run.emplace(SavedRun{.folder = choice.run,
                         .step = saved->step,
                         .options = options,
                         .identity = saved->identity,
                         .encoding = *options.data.begun_with,
                         .content_hashes = std::move(content_hashes),
                         .model = fit_model(options, data_facts_from(saved->data, choice.run)),
                         .weights = std::move(saved->model)});
    run->model.keep_frozen_as_in(run->weights);
  });
  return std::move(*run);
}

}  // namespace lockstep
