#include "lockstep/compile/nonfinite.hpp"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/reshape.hpp"

namespace lockstep {
namespace {

struct NonfiniteSource {
  bool is_chosen = false;  ///< It was not computed, so it is probably meant. Such sources sort last.
  LaunchOutput output;

  auto operator<=>(const NonfiniteSource&) const = default;
};

struct NonfiniteTensor {
  NonfiniteSource source;
  bool is_read = false;
};

bool only_chooses(const Launch& launch) {
  return launch.function == "where" || launch.function == "full" || launch.kind == ops::Constant::name ||
         launch.kind == ops::Gather::name;
}

std::vector<NonfiniteTensor> follow_nonfinite(const Plan& plan, const std::set<LaunchOutput>& nonfinite,
                                              const std::set<size_t>& masks) {
  const auto key = [](const Location& location) { return std::pair(location.binding, location.offset); };
  std::vector<NonfiniteTensor> tensors;
  std::map<std::pair<size_t, size_t>, size_t> in_memory;  // Indices into `tensors`.
  for (size_t index = 0; index < plan.launches.size(); ++index) {
    const Launch& launch = plan.launches[index];
    std::optional<NonfiniteSource> inherited;
    bool is_chosen = only_chooses(launch);
    for (const Location& input : launch.inputs) {
      is_chosen = is_chosen || masks.contains(input.binding);
      const auto found = in_memory.find(key(input));
      if (found == in_memory.end()) continue;
      NonfiniteTensor& tensor = tensors[found->second];
      tensor.is_read = true;
      inherited = std::min(inherited.value_or(tensor.source), tensor.source);
    }
    for (size_t output = 0; output < launch.outputs.size(); ++output) {
      in_memory.erase(key(launch.outputs[output]));
      const bool is_bf16_copy = output == launch.results.size();
      const LaunchOutput result{index, is_bf16_copy ? 0 : output};
      if (launch.kind == ops::Reorder::name ? !inherited : !nonfinite.contains(result)) continue;
      in_memory[key(launch.outputs[output])] = tensors.size();
      tensors.push_back({inherited.value_or(NonfiniteSource{is_chosen, result})});
    }
  }
  return tensors;
}

}  // namespace

std::optional<LaunchOutput> source_of_nonfinite(const Plan& plan, const std::set<LaunchOutput>& nonfinite,
                                                const std::set<size_t>& masks) {
  const std::vector<NonfiniteTensor> tensors = follow_nonfinite(plan, nonfinite, masks);
  auto found = std::ranges::find(tensors, false, &NonfiniteTensor::is_read);
  if (found == tensors.end()) {
    found = std::ranges::find_if(tensors, [](const NonfiniteTensor& tensor) { return !tensor.source.is_chosen; });
  }
  if (found == tensors.end()) return std::nullopt;
  return found->source.output;
}

}  // namespace lockstep
