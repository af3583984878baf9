#pragma once

#include "lockstep/core/config.hpp"
#include "lockstep/data/augmentation.hpp"
#include "lockstep/data/sample_source.hpp"

namespace lockstep {

std::vector<Augmentation> read_augmentations(const Section& data);

/// The key of the random numbers that step `position` of `data.augment` draws for a sample.
uint64_t augmentation_key(uint64_t sample_key, size_t position);

/// Whether the steps would make bytes of this source's bytes. Resizing a sample gives values between them.
bool keeps_bytes(const std::vector<Augmentation>& steps, const SourceInfo& source);

/// The same samples, but changed by each step in turn when they are read with a key. Targets that have the image's
/// height and width move with it; where a crop pads, a mask of classes gets `padding_label`. Refuses samples that have
/// no image. It may be bytes only if `keeps_bytes`.
std::shared_ptr<const SampleSource> augmented(std::shared_ptr<const SampleSource> source,
                                              std::vector<Augmentation> steps, int32_t padding_label);

}  // namespace lockstep
