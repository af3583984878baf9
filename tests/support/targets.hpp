#pragma once

// What the losses other than cross-entropy ask of the data.

#include "lockstep/data/targets.hpp"

namespace lockstep::test {

inline const TargetRequest value_targets{.type = TargetRequest::Type::values, .asked_by = "mse"};
inline const TargetRequest probability_targets{
    .type = TargetRequest::Type::values, .probabilities = true, .asked_by = "bce_with_logits"};
inline const TargetRequest edge_targets{
    .type = TargetRequest::Type::none, .negatives = true, .asked_by = "negative_sampling"};

}  // namespace lockstep::test
