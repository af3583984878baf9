#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/pt2/program.hpp"

namespace lockstep::exported {

/// Whether an output is called "loss", or is a single float.
bool returns_loss(const pt2::Program& program);

/// The outputs that have a row for each sample, by their indices, from the likeliest to be the prediction: "logits",
/// then other floats, then the rest.
std::vector<size_t> predictions_of(const pt2::Program& program);

/// The index of the one that is `wanted`, or else of the likeliest. None if the model returns only losses.
std::optional<size_t> pick_prediction(const pt2::Program& program, const std::optional<std::string>& wanted);

/// "\"loss\" [] and \"logits\" [batch, 10]"
std::string list_outputs(const pt2::Program& program);

}  // namespace lockstep::exported
