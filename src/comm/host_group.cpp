#include "comm/host_group.hpp"

#include <algorithm>
#include <array>

#include "lockstep/watchdog/bytes.hpp"

namespace lockstep {

struct HostGroup::Slot {
  uint64_t remaining = 0;  ///< Of the text, with what is here.
  std::array<char, 1016> letters{};

  std::string_view text() const { return {letters.data(), std::min<size_t>(remaining, letters.size())}; }
};

std::optional<HostGroup> HostGroup::form(World& world, double spin_s) try {
  constexpr std::string_view purpose = "the meeting of a host's ranks";
  const std::vector<Member>& members = world.members();
  const auto first =
      std::ranges::find(members, members[world.rank()].host_index, &Member::host_index) - members.begin();
  const size_t bytes = Scoreboard::bytes_for(world.host_size()) + (2 * sizeof(Slot) * world.host_size());

  std::optional<SharedMemory> memory;
  world.together(purpose, [&] {
    if (world.rank() == first) memory.emplace(SharedMemory::small(bytes));
  });
  const std::vector<std::string> handles = world.all_gather(memory ? encode(memory->handle()) : "", purpose);
  world.together(purpose, [&] {
    std::string_view handle = handles[first];
    if (!memory) memory.emplace(SharedMemory::attach(*decode<SharedMemory::Handle>(handle)));
  });
  return HostGroup(std::move(*memory), world, spin_s);
} catch (const SharedError&) {
  return std::nullopt;
}

HostGroup::HostGroup(SharedMemory memory, const World& world, double spin_s)
    : memory_(std::move(memory)),
      index_(world.host_rank()),
      size_(world.host_size()),
      spin_s_(spin_s),
      scoreboard_(memory_.data(), world.host_size()) {}

std::vector<std::string> HostGroup::all_gather(std::string_view mine) {
  std::vector<std::string> texts(size_);
  for (bool has_more = true; has_more;) {
    const std::span<const Slot> slots = show(mine);
    mine.remove_prefix(slots[index_].text().size());
    for (size_t member = 0; member < size_; ++member) texts[member] += slots[member].text();
    has_more = std::ranges::any_of(slots, [](const Slot& slot) { return slot.remaining > slot.letters.size(); });
  }
  return texts;
}

bool HostGroup::any(bool mine) {
  return std::ranges::any_of(show(mine ? "1" : ""), [](const Slot& slot) { return slot.remaining > 0; });
}

// Two sets of slots take turns, so that a member may write the next while a slower one still reads the last.
std::span<const HostGroup::Slot> HostGroup::show(std::string_view text) {
  std::atomic<uint64_t>& rounds = scoreboard_.row(index_).barriers;
  auto* const all = reinterpret_cast<Slot*>(memory_.data() + Scoreboard::bytes_for(static_cast<int>(size_)));
  const std::span slots(all + (rounds % 2 * size_), size_);
  slots[index_].remaining = text.size();
  text.copy(slots[index_].letters.data(), slots[index_].letters.size());

  const uint64_t reached = ++rounds;
  scoreboard_.ring();
  scoreboard_.wait_until(spin_s_, [&] { return scoreboard_.least(&Scoreboard::Row::barriers) >= reached; });
  return slots;
}

}  // namespace lockstep
