#pragma once

#include <string>

#include "lockstep/model/model.hpp"
#include "lockstep/model/options.hpp"
#include "lockstep/optimizer/options.hpp"

namespace lockstep::test {

/// One linear layer without a bias, under the mean squared error.
inline Model linear_model(int64_t inputs, int64_t outputs) {
  const Config config = Config::parse(
      R"({"loss": {"type": "mse"}, "model": {"layers": [{"type": "linear", "bias": false, "out_features": )" +
          std::to_string(outputs) + "}]}}",
      "net.json");
  const ModelOptions options = read_model_options(config.root().section("model"));
  const LossOptions loss = read_loss(config.root().section("loss"));
  config.finish();
  return {options, loss, {.sample = input_and_target({.shape = {inputs}}, {.shape = {outputs}})}};
}

inline OptimizerOptions optimizer_from(const std::string& json) {
  const Config config = Config::parse(R"({"optimizer": )" + json + "}", "net.json");
  OptimizerOptions options = read_optimizer_options(config.root().section("optimizer"));
  config.finish();
  return options;
}

}  // namespace lockstep::test
