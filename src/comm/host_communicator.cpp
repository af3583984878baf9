#include <algorithm>
#include <list>

#include "comm/mpi_all_gather.hpp"
#include "comm/reducer.hpp"
#include "lockstep/comm/reduction_clock.hpp"
#include "lockstep/device/host_backend.hpp"
#include "lockstep/system/say.hpp"

namespace lockstep {
namespace {

constexpr std::string_view setting_up = "the set-up of the all-reduce";

// What `allocate` has handed out: shared with the host's other ranks, or else private.
struct Allocation {
  size_t bytes = 0;
  std::vector<SharedMemory> shared;
  std::unique_ptr<Buffer> unshared;
  std::vector<std::byte*> buffers;  // The team's, in rank order.
  std::byte* mine = nullptr;

  bool holds(const Collective& collective) const {
    const auto* start = static_cast<const std::byte*>(collective.data);
    const std::byte* end = start + (collective.count * size_of(collective.dtype));
    return std::less_equal<>()(mine, start) && std::less_equal<>()(end, mine + bytes);
  }
  size_t offset_of(const Collective& collective) const { return static_cast<std::byte*>(collective.data) - mine; }
};

int smallest_host_size(const World& world) {
  std::vector<int> sizes(world.host_count());
  for (const Member& member : world.members()) ++sizes[member.host_index];
  return std::ranges::min(sizes);
}

class AllocatedBuffer final : public Buffer {
 public:
  AllocatedBuffer(std::byte* data, std::function<void()> release) : data_(data), release_(std::move(release)) {}
  AllocatedBuffer(const AllocatedBuffer&) = delete;
  AllocatedBuffer& operator=(const AllocatedBuffer&) = delete;
  ~AllocatedBuffer() override { release_(); }

  std::byte* data() const override { return data_; }

 private:
  std::byte* data_;
  std::function<void()> release_;
};

class HostCommunicator final : public Communicator, public ReductionClock {
 public:
  HostCommunicator(JobWorld& world, const CommunicatorOptions& options)
      : world_(world), bf16_(options.bf16_gradients && world.has_several_hosts()) {
    // With one rank on each host, there is nobody to share with.
    const int hosts = world.host_count();
    if (hosts < world.size()) shared_scoreboard_ = allocate_shared(Scoreboard::bytes_for(world.host_size()));
    if (!shared_scoreboard_) return;

    Team team{.index = world.host_rank(),
              .size = world.host_size(),
              .scoreboard = shared_scoreboard_->buffers.front(),
              .is_whole_job = hosts == 1,
              .lanes = smallest_host_size(world)};
    if (hosts > 1) {
      MpiGroup peers = world.split(team.index, setting_up);
      if (team.index < team.lanes) team.between_teams.emplace(make_all_reduce(std::move(peers)));
    }
    through_memory_.emplace(world, std::move(team));
  }

  std::unique_ptr<Buffer> allocate(size_t bytes) override {
    std::optional<Allocation> allocation = through_memory_ ? allocate_shared(bytes) : std::nullopt;
    const auto entry =
        allocations_.insert(allocations_.end(), allocation ? std::move(*allocation) : keep_private(bytes));
    return std::make_unique<AllocatedBuffer>(entry->mine, [this, entry] {
      // An error can unwind the stack in mid-step, while a thread still works on this memory.
      if (through_memory_) through_memory_->drain();
      if (through_mpi_) through_mpi_->drain();
      allocations_.erase(entry);
    });
  }

  void start_all_reduce(Stream& /*stream*/, const Collective& collective) override { start(collective, nullptr); }

  void start_reduce_scatter(Stream& /*stream*/, const Collective& collective) override {
    expect(std::ssize(collective.shards) == host_size_, "a reduce-scatter has a shard for each rank of the host");
    start(collective, &collective.shards[host_rank_]);
  }

  void join(Stream& /*stream*/) override { join_all(); }

  void flag_if_cut_short(Stream& /*stream*/, double* flag) override {
    join_all();
    const bool through_memory = through_memory_ && through_memory_->was_cut_short();
    const bool through_mpi = through_mpi_ && world_.on_any_rank_of_host(through_mpi_->was_cut_short());
    *flag = through_memory || through_mpi ? 1 : 0;
  }

  void all_gather(Stream& /*stream*/, const Collective& collective, const ShardReader& read) override {
    join_all();
    if (host_size_ == 1 || collective.count == 0) return;
    const size_t size = size_of(collective.dtype);
    const Allocation& allocation = holder_of(collective);
    const auto read_shards = [&](const auto& buffer_of) {
      for (size_t index = 0; index < collective.shards.size(); ++index) {
        const auto [owner, first, count] = collective.shards[index];
        if (owner == host_rank_ || count == 0) continue;
        read(index, buffer_of(owner) + allocation.offset_of(collective) + (first * size));
      }
    };
    if (allocation.unshared) {
      gather_through_mpi_->all_gather(collective);
      return read_shards([&](int /*owner*/) { return allocation.mine; });
    }
    through_memory_->barrier(collective.name);
    read_shards([&](int owner) { return allocation.buffers[owner]; });
    // No owner may write over values that another rank still reads.
    through_memory_->barrier(collective.name);
  }

  void wait(const Event& event) override { expect(event.has_passed(), "a host stream runs its work at once"); }

  std::optional<std::chrono::steady_clock::time_point> finish_of(const Collective& reduction) const override {
    if (world_.size() == 1 || reduction.count == 0) return std::nullopt;
    const Allocation& allocation = holder_of(reduction);
    return (allocation.unshared ? through_mpi_ : through_memory_)->finish_of(reduction.name.data());
  }

 private:
  const Allocation& holder_of(const Collective& collective) const {
    const auto found = std::ranges::find_if(allocations_, [&](const Allocation& one) { return one.holds(collective); });
    expect(found != allocations_.end(), "a collective's values lie in the communicator's memory");
    return *found;
  }

  void start(const Collective& collective, const OwnedRange* shard) {
    if (world_.size() == 1 || collective.count == 0) return;
    const size_t size = size_of(collective.dtype);
    const Allocation& allocation = holder_of(collective);
    ReduceTask task{.buffers = allocation.buffers,
                    .slice = {.offset = allocation.offset_of(collective), .bytes = collective.count * size},
                    .dtype = collective.dtype,
                    .name = collective.name,
                    .may_narrow = collective.may_narrow};
    if (shard != nullptr)
      task.shard = {.offset = task.slice.offset + (shard->first * size), .bytes = shard->count * size};
    (allocation.unshared ? through_mpi_ : through_memory_)->start(task);
  }

  void join_all() {
    if (through_memory_) through_memory_->join();
    if (through_mpi_) through_mpi_->join();
  }

  MpiAllReduce make_all_reduce(MpiGroup group) {
    group.give_up_on(world_.peers_lost());
    return {std::move(group), bf16_, [this] { world_.note_progress(); }};
  }

  // Collective: `bytes` for each rank, mapped by all on its host. If that fails on any host, no rank gets them.
  std::optional<Allocation> allocate_shared(size_t bytes) {
    Allocation allocation{.bytes = bytes};
    try {
      std::optional<SharedMemory> mine;
      world_.together(setting_up, [&] { mine.emplace(SharedMemory::reserve(std::max<size_t>(bytes, 1))); });
      const std::vector<std::string> handles = world_.all_gather(encode(mine->handle()), setting_up);
      allocation.mine = mine->data();
      world_.together(setting_up, [&] { allocation.shared = map_host(std::move(*mine), handles); });
    } catch (const SharedError& error) {
      if (world_.is_leader() && !std::exchange(warned_, true)) {
        say_warning(
            fmt::format("{}\n  Gradients go through plain MPI instead, which is slower. To give /dev/shm more "
                        "room in Docker, use --shm-size.",
                        error.what()));
      }
      return std::nullopt;
    }
    for (const SharedMemory& memory : allocation.shared) allocation.buffers.push_back(memory.data());
    return allocation;
  }

  std::vector<SharedMemory> map_host(SharedMemory mine, const std::vector<std::string>& handles) const {
    std::vector<SharedMemory> mapped;
    const auto attach = [&](int from, int to) {
      for (int rank = from; rank < to; ++rank) {
        if (world_.members()[rank].host_index != world_.members()[world_.rank()].host_index) continue;
        std::string_view handle = handles[rank];
        mapped.push_back(SharedMemory::attach(*decode<SharedMemory::Handle>(handle)));
      }
    };
    attach(0, world_.rank());
    mapped.push_back(std::move(mine));
    attach(world_.rank() + 1, world_.size());
    return mapped;
  }

  // Collective.
  Allocation keep_private(size_t bytes) {
    if (world_.size() > 1 && !through_mpi_) {
      own_scoreboard_ = allocate_on_host(Scoreboard::bytes_for(1));
      through_mpi_.emplace(world_, Team{.scoreboard = own_scoreboard_->data(),
                                        .is_whole_job = false,
                                        .between_teams = make_all_reduce(world_.split(0, setting_up))});
      gather_through_mpi_.emplace(world_, world_.split(world_.members()[world_.rank()].host_index, setting_up));
    }
    Allocation allocation{.bytes = bytes};
    world_.together(setting_up, [&] { allocation.unshared = allocate_on_host(bytes); });
    allocation.mine = allocation.unshared->data();
    allocation.buffers = {allocation.mine};
    return allocation;
  }

  JobWorld& world_;
  int host_rank_ = world_.host_rank();
  int host_size_ = world_.host_size();
  bool bf16_;
  bool warned_ = false;
  std::list<Allocation> allocations_;
  std::optional<Allocation> shared_scoreboard_;
  std::unique_ptr<Buffer> own_scoreboard_;
  std::optional<Reducer> through_memory_;
  std::optional<Reducer> through_mpi_;
  std::optional<MpiAllGather> gather_through_mpi_;
};

}  // namespace

std::unique_ptr<Communicator> make_host_communicator(World& world, const CommunicatorOptions& options) {
  auto* job = dynamic_cast<JobWorld*>(&world);
  expect(job != nullptr, "the host communicator's world comes from join_world");
  return std::make_unique<HostCommunicator>(*job, options);
}

}  // namespace lockstep
