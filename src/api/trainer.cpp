#include "lockstep/api/trainer.hpp"

#include "api/program_source.hpp"
#include "lockstep/cli/training.hpp"

namespace lockstep::api {

struct Trainer::Settings {
  std::filesystem::path config;
  std::vector<std::string> overrides;
  std::shared_ptr<const Dataset> train;
  std::shared_ptr<const Dataset> eval;
  TrainRequest request;

  RunOptions load() const {
    // The run folder's config then says where its data came from.
    std::vector<std::string> all = overrides;
    if (train) all.emplace_back(R"(data.train={"format": "api"})");
    if (eval) all.emplace_back(R"(data.eval={"format": "api"})");
    RunOptions options = read_run_options(Config::load(config, all), request.fresh);
    if (train) options.data.train = open_from_program(train, "the program's training data");
    if (eval) options.data.eval = open_from_program(eval, "the program's evaluation data");
    return options;
  }
};

Trainer::Trainer(const std::filesystem::path& config) : settings_(std::make_unique<Settings>()) {
  settings_->config = config;
}

Trainer::~Trainer() = default;

Trainer& Trainer::set(const std::string& key, const std::string& value) {
  settings_->overrides.push_back(key + "=" + value);
  return *this;
}

Trainer& Trainer::train_on(std::shared_ptr<const Dataset> samples) {
  settings_->train = std::move(samples);
  return *this;
}

Trainer& Trainer::evaluate_on(std::shared_ptr<const Dataset> samples) {
  settings_->eval = std::move(samples);
  return *this;
}

Trainer& Trainer::start_fresh() {
  settings_->request.fresh = true;
  return *this;
}

int Trainer::run() {
  return static_cast<int>(run_training([this] { return settings_->load(); }, settings_->request));
}

}  // namespace lockstep::api
