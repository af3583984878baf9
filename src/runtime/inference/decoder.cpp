#include "lockstep/runtime/decoder.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "lockstep/compile/compile.hpp"
#include "runtime/step/device_queue.hpp"
#include "runtime/step/program.hpp"
#include "runtime/stored_tensors.hpp"

namespace lockstep {
namespace {

// A prompt is read in runs of a power of two up to this, so that few plans serve every length.
constexpr size_t longest_run = 128;

}  // namespace

class Decoder::State {
 public:
  State(World& world, Device& device, const Model& model, const StateDict& weights, Method method)
      : world_(world),
        backend_(*device.backend),
        model_(model),
        queue_(device),
        pass_(method == Method::cache ? Pass::decode : Pass::predict) {
    const ModelGraph single = model.build(1, pass_);
    scores_.resize(model.output_shape().back());
    const size_t ids_bytes = (pass_ == Pass::decode ? longest_run : model.max_context()) * sizeof(int32_t);
    ids_ = keep(ids_bytes);
    queue_.stream().zero(ids_, ids_bytes);
    if (pass_ == Pass::decode) position_ = keep(sizeof(int32_t));
    for (const ValueId cache : single.caches) keep(single.graph.values()[cache].type.bytes());
    for (const Parameter& parameter : model.parameters()) {
      upload_weight(queue_, parameter, static_cast<std::byte*>(keep(parameter.device_bytes())), weights);
    }
  }

  std::span<const float> read(std::span<const int32_t> tokens, int64_t position) {
    expect(!tokens.empty() && position + std::ssize(tokens) <= model_.max_context(), "tokens fit the caches");
    if (pass_ == Pass::predict) {
      // No token sees a later one, so what follows these in the buffer does no harm.
      queue_.upload(static_cast<int32_t*>(ids_) + position, std::as_bytes(tokens));
      const Reading& reading = reading_of(model_.max_context());
      reading.program.queue(queue_.stream(), world_);
      return scores_after(reading, position + tokens.size());
    }
    while (true) {
      const size_t count = std::bit_floor(std::min(tokens.size(), longest_run));
      const Reading& reading = reading_of(count);
      const auto first = static_cast<int32_t>(position);
      queue_.upload(ids_, std::as_bytes(tokens.first(count)));
      queue_.upload(position_, std::as_bytes(std::span(&first, 1)));
      reading.program.queue(queue_.stream(), world_);
      if (count == tokens.size()) return scores_after(reading, reading.scored_tokens);
      tokens = tokens.subspan(count);
      position += static_cast<int64_t>(count);
    }
  }

 private:
  // The model, ready to read some count of tokens at once.
  struct Reading {
    Plan plan;
    std::shared_ptr<Buffer> scratch;
    std::unique_ptr<Buffer> scores;
    size_t scored_tokens = 0;  // The presets score only the last.
    Program program;
  };

  void* keep(size_t bytes) { return kept_.emplace_back(backend_.allocate(bytes))->data(); }

  std::span<const float> scores_after(const Reading& reading, size_t tokens) {
    const std::span last = std::as_writable_bytes(std::span(scores_));
    queue_.download(last, reading.scores->data() + ((tokens - 1) * last.size()));
    return scores_;
  }

  const Reading& reading_of(size_t tokens) {
    const auto [entry, is_new] = readings_.try_emplace(tokens);
    Reading& reading = entry->second;
    if (!is_new) return reading;

    const ModelGraph model = model_.build(1, pass_, static_cast<int64_t>(tokens));
    std::vector bound{model.fields.front()};
    if (pass_ == Pass::decode) bound.push_back(model.position);
    bound.insert(bound.end(), model.caches.begin(), model.caches.end());
    bound.insert(bound.end(), model.parameters.begin(), model.parameters.end());
    bound.push_back(model.output);
    reading.plan = compile(model.graph, bound, backend_);
    // It may hold a whole matrix in fp32, so plans share it where they can.
    for (const auto& [count, other] : readings_) {
      if (other.scratch && other.plan.scratch_bytes >= reading.plan.scratch_bytes) reading.scratch = other.scratch;
    }
    if (!reading.scratch) reading.scratch = backend_.allocate(reading.plan.scratch_bytes);
    reading.scored_tokens = model.graph.shape(model.output)[1];
    reading.scores = backend_.allocate(reading.scored_tokens * scores_.size() * sizeof(float));

    std::vector<void*> addresses;
    addresses.reserve(bound.size());
    for (const std::unique_ptr<Buffer>& buffer : kept_) addresses.push_back(buffer->data());
    addresses.push_back(reading.scores->data());
    reading.program.add(reading.plan, addresses, reading.scratch->data());
    return reading;
  }

  World& world_;
  Backend& backend_;
  const Model& model_;
  DeviceQueue queue_;
  Pass pass_;
  std::vector<std::unique_ptr<Buffer>> kept_;  // The ids, the position, the caches and the weights, as they are bound.
  void* ids_;
  void* position_ = nullptr;
  std::map<size_t, Reading> readings_;
  std::vector<float> scores_;
};

Decoder::Decoder(World& world, Device& device, const Model& model, const StateDict& weights, Method method)
    : state_(std::make_unique<State>(world, device, model, weights, method)) {}

Decoder::~Decoder() = default;

std::span<const float> Decoder::read(std::span<const int32_t> tokens, int64_t position) {
  return state_->read(tokens, position);
}

}  // namespace lockstep
