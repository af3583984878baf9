#pragma once

#include "lockstep/data/open_data.hpp"

namespace lockstep {

/// The same samples with the types that a model was trained on. Axes of length 1 may come and go, colour images become
/// grey if `to_grey`, and for a prediction the targets are 0. Bytes may stand for floats. Refuses any other difference.
std::shared_ptr<const SampleSource> conformed(std::shared_ptr<const SampleSource> source, const SampleSpec& spec,
                                              const SourceRequest& request, bool to_grey);

}  // namespace lockstep
