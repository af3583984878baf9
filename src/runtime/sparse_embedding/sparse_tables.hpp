#pragma once

// Sparse embedding updates. A step reads only a few rows of a large table, and only those have a gradient. So the host
// numbers the global batch's ids afresh from 0, the device gathers their rows, and the model trains on those alone.
// Clearing, accumulating, all-reducing and measuring the gradient then cost the same for any size of table.

#include <vector>

#include "lockstep/model/model.hpp"

namespace lockstep {

/// Some columns of one of a sample's inputs, and the tables that they are looked up in.
struct IdGroup {
  size_t field = 0;
  int64_t first_column = 0;
  int64_t columns = 0;
  int64_t rows = 0;            ///< Gathered from each table: one for each id of a full global batch.
  std::vector<size_t> tables;  ///< Among the model's parameters.
};

/// The groups that are worth it. `graph` is for training, at any batch size.
std::vector<IdGroup> find_id_groups(const Model& model, const ModelGraph& graph, int64_t global_batch);

/// Gives the groups' tables, and their gradients, the size of the gathered rows.
void use_gathered_rows(ModelGraph& graph, std::span<const IdGroup> groups);

}  // namespace lockstep
