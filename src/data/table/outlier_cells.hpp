#pragma once

#include "data/table/table_encoding.hpp"
#include "lockstep/core/events.hpp"

namespace lockstep {

/// `fit_features`, with each outlier of the training rows clipped to the range of the others. It would else make up
/// all of its column's deviation, and standardising would flatten the rest. An input stays clipped, with a warning.
/// A label is put back, for the spike guard to deal with.
std::vector<Feature> fit_despite_outliers(Table& table, std::span<const int64_t> held_out,
                                          std::vector<Notice>& warnings);

}  // namespace lockstep
