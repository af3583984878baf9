#pragma once

// The back end's threads are OpenMP's, since oneDNN's are: two pools would fight over the cores.

#include <cstdint>
#include <functional>

namespace lockstep::cpu {

/// While it lives, parallel work from this thread runs on `threads` threads, and denormal numbers count as 0.
/// They would cost a hundred cycles each, and a dead unit's moments decay through them.
class ComputeScope {
 public:
  explicit ComputeScope(int threads);
  ComputeScope(const ComputeScope&) = delete;
  ComputeScope& operator=(const ComputeScope&) = delete;
  ~ComputeScope();

 private:
  int outer_threads_;
  uint64_t outer_float_mode_;
};

/// For the workers that OpenMP has already. Those that it starts in a `ComputeScope` inherit its mode.
void flush_denormals_on_workers(int threads);

/// Of the innermost `ComputeScope`.
int thread_count();

/// The least work, in elements, that is worth handing to a thread.
inline constexpr int64_t chunk_elements = 16384;

/// How many items of `width` elements make a chunk.
constexpr int64_t items_per_chunk(int64_t width) { return width < chunk_elements ? chunk_elements / width : 1; }

void run_chunks(int64_t count, int64_t chunk, const std::function<void(int64_t, int64_t)>& body);

/// Calls `body(begin, end)`, which must not throw, for each run of `chunk` indices below `count`. The runs are the same
/// for any count of threads.
template <typename Body>
void parallel_for(int64_t count, int64_t chunk, const Body& body) {
  run_chunks(count, chunk, std::cref(body));  // A function that holds a reference allocates nothing.
}

/// Calls `body(item)` for each of `count` items of `width` elements.
template <typename Body>
void parallel_for_each(int64_t count, int64_t width, const Body& body) {
  parallel_for(count, items_per_chunk(width), [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) body(item);
  });
}

/// Items cut into one run for each thread, for work that needs scratch memory of its own.
class Shards {
 public:
  explicit Shards(int64_t items) : items_(items), count_(items < thread_count() ? items : thread_count()) {}

  int64_t count() const { return count_; }

  /// Calls `body(shard, begin, end)` for each.
  template <typename Body>
  void run(const Body& body) const {
    parallel_for(count_, 1,
                 [&](int64_t shard, int64_t) { body(shard, items_ * shard / count_, items_ * (shard + 1) / count_); });
  }

 private:
  int64_t items_;
  int64_t count_;
};

}  // namespace lockstep::cpu
