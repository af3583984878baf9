#pragma once

// What can be read from a model's forward pass, whichever front end built it.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/model/model.hpp"

namespace lockstep {

/// The value that `value` is a view of, or itself.
ValueId behind_views(const Graph& graph, ValueId value);

/// The index of the field that `value` is computed from, going by the first input of each op.
std::optional<size_t> field_behind(const ModelGraph& model, ValueId value);

/// For each value, whether a backward pass from `results` gets to it.
std::vector<bool> reached_by_gradients(const Graph& graph, std::span<const ValueId> results);

/// For each input that embeddings look up as it is, how many ids each of its elements may name, or 0 for any.
/// `model` is for one sample.
std::map<std::string, std::vector<int64_t>> find_id_limits(const ModelGraph& model, const SampleSpec& sample);

/// See `Model::head`.
std::optional<std::string> find_head(const ModelGraph& model, std::span<const Parameter> parameters);

/// Whether some value other than a weight feeds two layers.
bool feeds_two_layers(const ModelGraph& model);

}  // namespace lockstep
