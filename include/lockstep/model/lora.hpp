#pragma once

// LoRA, as PEFT defines it: an adapted linear layer computes x·Wᵀ + scale · dropout(x)·Aᵀ·Bᵀ, and only A and B train.

#include <cmath>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/core/json.hpp"
#include "lockstep/model/parameter.hpp"

namespace lockstep {

/// An entry of `target_modules` or `modules_to_save`. A module is what PyTorch calls one: "h.0.mlp.c_fc", or "h.0".
struct ModulePattern {
  std::string text;
  std::function<bool(const std::string& module)> matches;
};

/// The config's `model.lora`.
struct LoraOptions {
  int64_t r = 0;
  double alpha = 0;
  double dropout = 0;
  bool use_rslora = false;
  std::vector<ModulePattern> target_modules;   ///< Empty for "all-linear".
  std::vector<ModulePattern> modules_to_save;  ///< These train whole.
  bool trains_classifier = false;              ///< And so does a classifier's head, as with PEFT's SEQ_CLS.
  std::string base_model_name_or_path;

  double scale() const { return alpha / (use_rslora ? std::sqrt(r) : static_cast<double>(r)); }
};

/// Whether a tensor of this name is a `lora_A` or a `lora_B`.
bool is_adapter_tensor(const std::string& name);

/// Whether this is one of the modules that `trains_classifier` means.
bool is_classifier_head(const std::string& module);

/// A layer with an adapter, and the names of its tensors.
struct AdaptedLayer {
  std::string module;
  std::string weight;     ///< As this layer calls it.
  const Parameter* base;  ///< That tensor, which has another name if it is tied.
  std::string lora_a;     ///< [r, in]
  std::string lora_b;     ///< [out, r]
};

std::vector<AdaptedLayer> adapted_layers(std::span<const Parameter> parameters);

/// How many numbers in `parameters` are trained.
int64_t count_trained(std::span<const Parameter> parameters);

/// The adapter_config.json for a model's adapters. `task_type` is PEFT's, or null.
Json peft_config(const LoraOptions& lora, std::span<const Parameter> parameters, const Json& task_type);

/// The keys of `model.lora` for the adapters that come with `init_from`: PEFT's folder, or a checkpoint of a LoRA run.
/// Null if it has none.
Json lora_of(const std::filesystem::path& init_from);

}  // namespace lockstep
