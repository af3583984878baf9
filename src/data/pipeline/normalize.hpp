#pragma once

#include "lockstep/data/open_data.hpp"

namespace lockstep {

/// The same samples, with (input - mean) / std for their inputs. Refuses lists that do not fit the channels.
/// Bytes stay as they are: the model normalises them, on its device.
std::shared_ptr<const SampleSource> normalized(std::shared_ptr<const SampleSource> source,
                                               const Normalization& normalization);

}  // namespace lockstep
