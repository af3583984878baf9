#include "compile/memory_plan.hpp"

#include <algorithm>
#include <map>

#include "compile/occupancy.hpp"

namespace lockstep {
namespace {

/// A piece of scratch memory.
struct Block {
  size_t bytes = 0;
  Lifetime lifetime;
  size_t offset = 0;
};

struct Blocks {
  std::vector<Block> list;
  std::map<RegionId, size_t> of_region;
};

std::vector<size_t> last_uses(const Lowered& lowered) {
  std::vector<size_t> last(lowered.regions.size());
  for (size_t index = 0; index < lowered.drafts.size(); ++index) {
    const Draft& draft = lowered.drafts[index];
    for (const RegionId region : draft.inputs) last[region] = index;
    for (const RegionId region : draft.outputs) last[region] = index;
    last[draft.workspace] = index;
  }
  return last;
}

// The prologue's results lie in their order at the start of the scratch memory, so that plans with the same prologue
// agree on where.
struct Kept {
  explicit Kept(const Lowered& lowered) {
    for (const Draft& draft : std::span(lowered.drafts).first(lowered.prologue)) {
      offsets[draft.outputs.front()] = bytes;
      bytes += round_up(lowered.regions[draft.outputs.front()].bytes, buffer_alignment);
    }
  }

  std::map<RegionId, size_t> offsets;
  size_t bytes = 0;
};

Blocks find_blocks(const Lowered& lowered, const Kept& kept) {
  const std::vector<size_t> last = last_uses(lowered);
  Blocks blocks;
  for (size_t index = 0; index < lowered.drafts.size(); ++index) {
    const Draft& draft = lowered.drafts[index];
    const auto may_take_over_input = [&](RegionId output) {
      const Kernel& kernel = draft.launch.kernel;
      if (!kernel.may_overwrite_input || output != draft.outputs[kernel.overwriting_output]) return false;
      const RegionId input = draft.inputs.front();
      return blocks.of_region.contains(input) && last[input] == index && std::ranges::count(draft.inputs, input) == 1 &&
             lowered.regions[input].bytes == lowered.regions[output].bytes;
    };
    const auto claim = [&](RegionId region) {
      if (lowered.regions[region].binding != Location::scratch || blocks.of_region.contains(region) ||
          kept.offsets.contains(region)) {
        return;
      }
      if (may_take_over_input(region)) {
        blocks.of_region[region] = blocks.of_region.at(draft.inputs.front());
      } else {
        blocks.of_region[region] = blocks.list.size();
        blocks.list.push_back(
            {.bytes = round_up(lowered.regions[region].bytes, buffer_alignment), .lifetime = {.first = index}});
      }
      blocks.list[blocks.of_region[region]].lifetime.last = last[region];
    };
    std::ranges::for_each(draft.outputs, claim);
    claim(draft.workspace);
  }
  return blocks;
}

// The largest blocks go first, each into the lowest gap among those that live beside it. Returns the bytes needed.
size_t assign_offsets(std::vector<Block>& blocks, size_t launches) {
  std::vector<Block*> by_size;
  by_size.reserve(blocks.size());
  for (Block& block : blocks) by_size.push_back(&block);
  std::ranges::stable_sort(by_size, std::greater(), &Block::bytes);

  size_t end = 0;
  Occupancy occupancy(launches);
  for (Block* block : by_size) {
    block->offset = occupancy.take(block->bytes, block->lifetime);
    end = std::max(end, block->offset + block->bytes);
  }
  return end;
}

}  // namespace

Plan place_in_memory(Lowered lowered) {
  const Kept kept(lowered);
  Blocks blocks = find_blocks(lowered, kept);
  Plan plan{.scratch_bytes = kept.bytes + assign_offsets(blocks.list, lowered.drafts.size()),
            .prologue = lowered.prologue};
  const auto locate = [&](RegionId region) -> Location {
    const size_t binding = lowered.regions[region].binding;
    if (binding != Location::scratch) return {.binding = binding};
    if (kept.offsets.contains(region)) return {.offset = kept.offsets.at(region)};
    return {.offset = kept.bytes + blocks.list[blocks.of_region.at(region)].offset};
  };
  for (Draft& draft : lowered.drafts) {
    for (const RegionId region : draft.inputs) draft.launch.inputs.push_back(locate(region));
    for (const RegionId region : draft.outputs) draft.launch.outputs.push_back(locate(region));
    draft.launch.workspace = locate(draft.workspace);
    plan.launches.push_back(std::move(draft.launch));
  }
  return plan;
}

}  // namespace lockstep
