#pragma once

// transformers' text-classification pipeline takes a head's outputs as they are, or their softmax. So an encoder's
// export has a head that needs nothing else.

#include "lockstep/setup/saved_run.hpp"

namespace lockstep {

/// Scales the head for a number to the label's own units. One score for yes or no becomes two, of which the first is 0.
void fit_head_to_pipeline(SavedRun& saved);

/// Names that head's outputs in an export's config.
void describe_classifier_head(const SavedRun& saved, Json& config);

/// A line to append to a message on an adapter, whose head PEFT builds from the `original` config of its base.
std::string how_to_load_head(const Json& config, const Json& original);

/// A line to append to a message, if the pipeline cannot run the export.
std::string pipeline_caveat(const SavedRun& saved);

}  // namespace lockstep
