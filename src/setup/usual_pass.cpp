#include "lockstep/setup/usual_pass.hpp"

namespace lockstep {

PassSize usual_pass(const Dataset& data, int64_t samples) {
  const LengthAt length_at = data.lengths();
  if (!length_at) return {.samples = samples};
  SampleLength sum;
  for (int64_t index = 0; index < data.size(); ++index) {
    const SampleLength length = length_at(index);
    sum.tokens += length.tokens;
    sum.targets += length.targets;
  }
  return {.samples = samples,
          .tokens = divide_up(samples * sum.tokens, data.size()),
          .targets = divide_up(samples * sum.targets, data.size()),
          .longest = divide_up(sum.tokens, data.size())};
}

}  // namespace lockstep
