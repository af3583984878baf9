#pragma once

#include <memory>
#include <span>

#include "lockstep/comm/communicator.hpp"
#include "lockstep/comm/world.hpp"
#include "lockstep/model/model.hpp"

namespace lockstep {

/// Runs a language model along one text. It calls no collective.
class Decoder {
 public:
  enum class Method {
    cache,   ///< Keeps each token's keys and values, so that the next token costs one token's work.
    reread,  ///< Runs the whole context for each token, as a graph of one fixed length must.
  };

  /// Refuses a model that cannot write text.
  Decoder(World& world, Device& device, const Model& model, const StateDict& weights, Method method = Method::cache);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder();

  /// Reads `tokens`, which follow the first `position` of those read so far, and end within `Model::max_context()`.
  /// Returns the score of each id as the next token, which holds until the next call.
  std::span<const float> read(std::span<const int32_t> tokens, int64_t position);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep
