#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <vector>

#include "gpu/scheduler.hpp"

namespace lockstep::standin {

/// Captured work, in an order that puts each node after those it depends on.
struct Graph {
  static constexpr const char* kind = "graph";

  struct Node {
    Work work;
    std::vector<size_t> after;
  };
  std::vector<Node> nodes;
};

struct Capture {
  cudaStream_t origin = nullptr;
  Graph graph;
  bool ended = false;
  bool invalidated = false;
};

/// A point in the device's work, or in a capture's: what must be done before whatever comes after it.
struct Point {
  Tasks tasks;
  std::shared_ptr<Capture> capture;
  std::vector<size_t> nodes;

  bool in_capture() const { return capture && !capture->ended; }
};

struct Stream {
  static constexpr const char* kind = "stream";

  Point end;
};

struct Event {
  static constexpr const char* kind = "event";

  Point point;
  bool queried = false;  ///< Since it was last recorded.
};

}  // namespace lockstep::standin
