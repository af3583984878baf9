#include "runtime/step/packer.hpp"

#include <algorithm>
#include <span>

#include "lockstep/core/random.hpp"

namespace lockstep {
namespace {

/// Hands out a slot's arrays, in the order in which `PassCompiler` binds them.
class SlotArrays {
 public:
  SlotArrays(const InputLayout& layout, size_t slot, std::byte* base) : layout_(layout), slot_(slot), base_(base) {}

  template <typename T>
  std::span<T> next(int64_t count) {
    expect(count * sizeof(T) <= layout_.array_bytes.at(index_), "a micro-batch fits its slot");
    return {reinterpret_cast<T*>(base_ + layout_.array(slot_, index_++)), static_cast<size_t>(count)};
  }

  template <typename T>
  void copy_next(std::span<const T> values) {
    std::ranges::copy(values, next<T>(std::ssize(values)).begin());
  }

 private:
  const InputLayout& layout_;
  size_t slot_;
  std::byte* base_;
  size_t index_ = 0;
};

struct PackedRow {
  std::span<int32_t> ids;
  std::span<int32_t> targets;  ///< Empty where samples have labels.
  std::span<int32_t> starts;
  std::span<int32_t> lengths;
  std::span<int32_t> positions;
  std::span<uint64_t> token_keys;
  std::span<int32_t> scored_rows;
  std::span<uint64_t> scored_keys;
};

// Far from the streams that the layers draw from a sample's key.
uint64_t token_key(uint64_t sample_key, int32_t position) {
  return random_bits(sample_key, (uint64_t{1} << 60U) + position);
}

// Filler repeats a real token, so its values are finite and it names no other row of a sparse table. Nothing attends
// to it or scores it, so its gradient is 0.
void fill_row(const PackedRow& row, int32_t id, int32_t ignored) {
  std::ranges::fill(row.ids, id);
  std::ranges::fill(row.targets, ignored);
  std::ranges::fill(row.positions, 0);
  std::ranges::fill(row.token_keys, 0);
  std::ranges::fill(row.scored_rows, 0);
  std::ranges::fill(row.scored_keys, 0);
}

void pack_row(const Batch& samples, const Model& model, const PackedRow& row) {
  const auto ignored = static_cast<int32_t>(model.loss().targets.ignore_index.value_or(0));
  fill_row(row, elements_of<int32_t>(samples.field(0)).front(), ignored);
  // A pass of the exact size has no room for padding.
  const PassSize room = room_for(samples.lengths(), model.sample().lengths);
  const bool pads = model.sample().lengths == Lengths::padded && room.tokens <= std::ssize(row.ids);
  int32_t start = 0;
  size_t scored = 0;
  for (int64_t index = 0; index < samples.samples; ++index) {
    const Batch sample = samples.slice(index, 1);
    const auto tokens = static_cast<int32_t>(sample.lengths().front().tokens);
    expect(tokens > 0 && start + tokens <= std::ssize(row.ids), "a pass holds its samples' tokens");
    row.starts[index] = start;
    row.lengths[index] = tokens;
    std::ranges::copy(elements_of<int32_t>(sample.field(0)).first(tokens), row.ids.begin() + start);
    const size_t scored_end = scored + sample.lengths().front().targets;
    expect(scored_end <= row.targets.size(), "a pass holds its samples' targets");
    for (int32_t position = 0; position < tokens; ++position) {
      const int32_t at = start + position;
      row.positions[at] = position;
      row.token_keys[at] = token_key(sample.keys.front(), position);
      const int32_t target = scored < scored_end ? elements_of<int32_t>(sample.target())[position] : ignored;
      if (target == ignored) continue;
      row.targets[scored] = target;
      row.scored_rows[scored] = at;
      row.scored_keys[scored++] = row.token_keys[at];
    }
    expect(scored == scored_end, "a sample has as many targets as its length says");
    start += pads ? static_cast<int32_t>(room.longest) : tokens;
  }
  row.starts.back() = start;
}

}  // namespace

void write_slot(const Batch& samples, const PassSize& size, const Model& model, const InputLayout& layout, size_t slot,
                std::byte* base) {
  const SampleSpec& spec = model.sample();
  SlotArrays arrays(layout, slot, base);
  PackedRow row;
  for (size_t field = 0; field < spec.fields.size(); ++field) {
    if (spec.is_uneven() && field == 0) {
      row.ids = arrays.next<int32_t>(size.tokens);
    } else if (spec.has_token_targets()) {
      row.targets = arrays.next<int32_t>(size.targets);
    } else {
      arrays.copy_next(samples.field(field));
    }
  }
  arrays.copy_next(samples.keys);
  arrays.copy_next(std::span(&samples.step_key, 1));
  if (!spec.is_uneven()) return;
  row.starts = arrays.next<int32_t>(size.samples + 1);
  row.lengths = arrays.next<int32_t>(size.samples);
  row.positions = arrays.next<int32_t>(size.tokens);
  row.token_keys = arrays.next<uint64_t>(size.tokens);
  row.scored_rows = arrays.next<int32_t>(size.targets);
  row.scored_keys = arrays.next<uint64_t>(size.targets);
  pack_row(samples, model, row);
}

}  // namespace lockstep
