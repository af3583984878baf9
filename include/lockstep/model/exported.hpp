#pragma once

// `"type": "exported"`: a PyTorch module, from the archive that `torch.export.save` wrote.

#include <optional>
#include <string>
#include <vector>

#include "lockstep/model/options.hpp"
#include "lockstep/pt2/archive.hpp"

namespace lockstep {

/// What the config says of the data that is passed to `forward`.
struct DataOffer {
  std::vector<std::string> inputs;  ///< Empty for a single input without a name.
  bool holds_tokens = false;        ///< The labels are each token's successor.
};

/// Completes `options`, whose type is "exported". Refuses a model that cannot be trained as PyTorch would train it, and
/// inputs whose names do not fit it.
void use_archive(ModelOptions& options, pt2::Archive archive, const DataOffer& data);

/// What `init` must know to write a config for a model of one input. The shapes are one sample's.
struct ForwardSignature {
  Shape input;
  bool takes_bytes = false;
  std::optional<Shape> prediction;
  bool returns_loss = false;
};

ForwardSignature signature_of(const pt2::Program& program, const DataOffer& data);

/// Whether two exports compute the same function of their tensors, whose values may differ.
bool have_same_graph(const pt2::Archive& one, const pt2::Archive& other);

/// Refuses a model that returns only its loss, or whose prediction takes its labels.
void check_can_predict(const Model& model);

/// A model's `weights` as `load_state_dict` wants them: in the module's order, with tied ones under each name.
StateDict as_state_dict(const ExportedOptions& exported, const StateDict& weights);

/// The sigmoid or softmax that gives the prediction, and where it is, if one does. Call it after `use_archive`.
std::optional<std::string> final_probabilities(const ExportedOptions& options);

}  // namespace lockstep
