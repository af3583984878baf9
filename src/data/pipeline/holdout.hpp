#pragma once

#include <functional>
#include <vector>

#include "data/pipeline/duplicates.hpp"
#include "lockstep/data/open_data.hpp"

namespace lockstep {

struct Population {
  int64_t samples = 0;
  std::function<int32_t(int64_t id)> class_of;
  std::string name;              ///< For messages.
  std::optional<Inputs> inputs;  ///< If there may be duplicates.
};

struct Holdout {
  std::vector<int64_t> ids;  ///< Ascending.
  bool has_duplicates = false;
};

/// A random fraction of the samples, and that fraction of each class: to within one sample, or as nearly as keeping
/// duplicates together allows. Every class keeps a sample to train on, and samples whose label is ignored all stay.
/// Refuses a share that comes to no sample.
Holdout choose_holdout(const Population& population, const SourceRequest& request, std::vector<Notice>& notices);

/// Fills in `held_out_ids` and `split`. By class where a sample has one, or is a yes or a no.
void hold_out(OpenedSource& opened, const SourceRequest& request);

/// The `Split::key` of this request for the data with that fingerprint and size.
uint64_t split_key(uint64_t fingerprint, int64_t size, const SourceRequest& request);

/// The run's own, if it is for that key and its places lie below `size`.
const Split* find_stored_split(uint64_t key, int64_t size, const SourceRequest& request);

}  // namespace lockstep
