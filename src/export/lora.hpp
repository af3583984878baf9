#pragma once

// The two exports of a LoRA run.

#include <string>

#include "lockstep/setup/saved_run.hpp"

namespace lockstep {

/// `weights` with each adapter added into its layer's weight, which is computed as it is read. The sums stay fp32: most
/// of an adapter's update is smaller than the gap between two values of bf16.
StateDict with_adapters_merged(const Model& model, const LoraOptions& lora, const StateDict& weights);

/// Makes the config of an export that of the merged model.
void describe_merged(const Model& model, Json& config);

/// What adapter_model.safetensors holds.
StateDict adapter_weights(const Model& model, const StateDict& weights);

/// PEFT's `task_type` for the model with this export's config. Null if transformers has no such model.
Json task_type_of(const Adapter& adapter, const Json& config);

/// A line to append to a message, if PEFT will not find the weights that the adapter was trained on.
std::string base_caveat(const SavedRun& saved, const LoraOptions& lora);

/// Lines to append to a message, if the run set keys of the model otherwise than its base's config.json, by which PEFT
/// builds it.
std::string overridden_keys_caveat(const SavedRun& saved);

}  // namespace lockstep
