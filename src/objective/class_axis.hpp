#pragma once

#include <cstdint>
#include <optional>

#include "lockstep/objective/loss_options.hpp"

namespace lockstep::losses {

/// Where a model's scores have their classes.
enum class ClassAxis {
  last,   ///< [N, C] against labels [N], or a language model's [N, L, C] against [N, L].
  first,  ///< As in PyTorch: [N, C, H, W] against [N, H, W], or [N, C, L] against [N, L].
};

/// `stated` is the config's "class_axis". Refuses scores that fit the labels in neither way, or in both with nothing
/// to tell which is meant.
ClassAxis find_class_axis(const ModelOutline& model, std::optional<int64_t> stated);

}  // namespace lockstep::losses
