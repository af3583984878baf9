#include "generate/pretrained.hpp"

#include <nlohmann/json.hpp>

#include "lockstep/checkpoint/peft_folder.hpp"
#include "lockstep/core/files.hpp"
#include "lockstep/core/hub.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "lockstep/setup/initial_weights.hpp"
#include "lockstep/tokenizer/tokenizer.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

bool names_a_model(const std::string& name) {
  const fs::path path = name;
  // A name such as runs/typo is more likely a mistake than something to fetch, in whatever folder it is typed.
  const bool is_like_a_path = path.parent_path() == "runs" || is_there(path.parent_path());
  if (!is_there(path)) return hub::is_name(name) && (!is_like_a_path || hub::find({.name = name}));
  const bool has_weights = is_there(path / "model.safetensors") || is_there(path / "model.safetensors.index.json");
  return (has_weights && is_there(path / "config.json")) || PeftFolder::find(path);
}

/// A model is fitted to data, of which a language model needs to know only that it is tokens.
RunOptions options_for(const RunChoice& choice) {
  if (choice.best) refuse("--best picks among a run's checkpoints, but {} is a model.\n  Leave it out.", choice.run);
  Json config = Json::parse(R"({
    "data": {"train": {"format": "synthetic", "task": "tokens", "samples": 2, "shape": [2], "classes": 2}},
    "optimizer": {"type": "sgd", "lr": 0},
    "train": {"global_batch": 1, "steps": 1}})");
  config["model"]["init_from"] = fs::absolute(hub::resolve({.name = choice.run}, "RUN")).string();
  const std::string text = config.dump(-1, ' ', false, Json::error_handler_t::replace);
  return read_run_options(Config::parse(text, choice.run, choice.overrides));
}

/// That every weight was found goes without saying.
class WarningsAlone : public Listener {
 public:
  explicit WarningsAlone(Listener& next) : next_(&next) {}

  void publish(const RunEvent& event) override {
    const auto* notice = std::get_if<Notice>(&event);
    if (notice != nullptr && notice->warning) next_->publish(event);
  }

 private:
  Listener* next_;
};

}  // namespace

SavedRun open_run_or_model(const Environment& environment, const RunChoice& choice) {
  World& world = environment.world;
  bool is_model = false;
  on_leader(world, "loading the checkpoint", [&] { is_model = names_a_model(choice.run); });
  world.broadcast(std::as_writable_bytes(std::span(&is_model, 1)), "loading the checkpoint");
  if (!is_model) return open_run(environment, choice);

  RunOptions options;
  Encoding encoding;
  world.together("reading the config", [&] {
    options = options_for(choice);
    const fs::path folder = options.data.reading.model_folder.value_or("");
    if (Tokenizer::is_in(folder)) encoding.files = Tokenizer::read_files(folder);
  });
  const RunSetup setup = open_setup(world, options);
  WarningsAlone warnings(environment.terminal);
  return {.options = options,
          .encoding = std::move(encoding),
          .model = setup.model,
          .weights = make_initial_weights(world, setup, options.model.init_from, &warnings)};
}

}  // namespace lockstep
