#pragma once

// An adapter means something only on the weights that it was trained on. These checks see to that.

#include <filesystem>
#include <span>
#include <string>

#include "lockstep/checkpoint/init_from.hpp"
#include "lockstep/model/options.hpp"

namespace lockstep {

/// Refuses options under which the adapters in `source`, if it has any, would compute something else.
void check_same_adapters(const LoraOptions& lora, const std::filesystem::path& source);

/// Refuses a frozen weight that is not the base model's, and an adapter that the model has no place for. New adapters
/// are taken out of the report's `missing`.
void check_lora_start(const ModelOptions& model, std::span<const Parameter> parameters,
                      const std::filesystem::path& source, const StateDict& weights, InitReport& report);

/// Whether the model in `base` has `weight`, with the same values.
bool has_same_weight(const std::filesystem::path& base, const LazyTensor& weight, const Parameter& parameter,
                     const Adapter& adapter);

}  // namespace lockstep
