#pragma once

#include <memory>

#include "lockstep/data/batch.hpp"

namespace lockstep {

/// Gives the same batches as a `BatchReader`, but reads the steps after the one last fetched on a thread of its own.
class Loader {
 public:
  /// The batches in memory: the one last fetched and those after it.
  static constexpr int64_t ring_size = 3;

  Loader(const Dataset& dataset, const Sampler& sampler, const Sharding& sharding);
  Loader(Loader&&) noexcept;
  Loader& operator=(Loader&&) noexcept;
  ~Loader();

  /// Takes any step, and throws what reading that step threw. The batch is valid until the next call.
  const Batch& fetch(int64_t step);

 private:
  class Ring;
  std::unique_ptr<Ring> ring_;
};

}  // namespace lockstep
