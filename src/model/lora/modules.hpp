#pragma once

// Which modules get an adapter, which train whole, and which are frozen.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/model/lora.hpp"

namespace lockstep::lora {

/// These follow the module's name, as "weight" does.
inline constexpr std::string_view a_name = "lora_A.weight";
inline constexpr std::string_view b_name = "lora_B.weight";
inline constexpr std::string_view language_head = "lm_head";

/// Matches a module whose name is `name`, or ends in a dot and that.
ModulePattern by_suffix(const std::string& name);
/// Matches a whole name, as Python's `re.fullmatch`. Refuses what is no regular expression.
ModulePattern by_regex(const std::string& regex);

/// "h.0.ln_1" for "h.0.ln_1.weight".
std::string module_of(const std::string& tensor);
/// Whether `pattern` matches `module`, or one that holds it.
bool lies_in(const std::string& module, const ModulePattern& pattern);
/// A tensor's own name, and then those in the layers that are tied to it.
std::vector<std::string> names_of(const Parameter& parameter);
std::vector<std::string> modules_with_weights(std::span<const Parameter> parameters);

/// If `module` trains whole, the entry of PEFT's `modules_to_save` that says so.
std::optional<std::string> saved_as(const LoraOptions& lora, const std::string& module);
/// Whether a linear layer gets an adapter. `is_tied` says that its weight is another layer's.
bool adapts(const LoraOptions& lora, const std::string& module, bool is_tied);

/// Sets `is_base` for all but the adapters and the modules that train whole. Refuses a pattern that does not do what it
/// says. `linear` are the model's linear layers.
void mark_base(const LoraOptions& lora, std::span<Parameter> parameters, const std::vector<std::string>& linear);

}  // namespace lockstep::lora
