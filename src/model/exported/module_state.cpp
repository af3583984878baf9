#include "model/exported/module_state.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/model/exported.hpp"

namespace lockstep {
namespace exported {
namespace {

using pt2::ScalarType;

/// The model's tensors are floats, which hold every integer up to here.
constexpr int32_t largest_exact_integer = 1 << 24;

std::string safetensors_name(ScalarType type) {
  static const std::map<ScalarType, std::string> names{
      {ScalarType::u8, "U8"},     {ScalarType::i8, "I8"},   {ScalarType::i16, "I16"},
      {ScalarType::i32, "I32"},   {ScalarType::i64, "I64"}, {ScalarType::f16, "F16"},
      {ScalarType::bf16, "BF16"}, {ScalarType::f64, "F64"}, {ScalarType::boolean, "BOOL"}};
  return names.contains(type) ? names.at(type) : "F32";
}

size_t common_modules(const std::string& one, const std::string& other) {
  return std::count(one.begin(), std::ranges::mismatch(one, other).in1, '.');
}

/// A program lists all parameters first. In a `state_dict`, a module's buffers follow its own parameters.
std::vector<const pt2::Input*> in_state_dict_order(const pt2::Program& program) {
  std::vector<const pt2::Input*> order;
  for (const pt2::Input& input : program.inputs) {
    if (input.kind == pt2::Input::Kind::parameter) order.push_back(&input);
  }
  for (const pt2::Input& input : program.inputs) {
    if (input.kind != pt2::Input::Kind::buffer || !input.persistent) continue;
    const std::string owner = owner_of(input.name);
    const auto kinship = [&](const pt2::Input* other) { return common_modules(input.name, other->name); };
    const auto is_within = [&](const pt2::Input* other) {
      return owner.empty() || other->name.starts_with(owner + ".");
    };
    auto place = std::ranges::find_if(order, is_within);
    if (place == order.end()) place = std::ranges::max_element(order.rbegin(), order.rend(), {}, kinship).base();
    while (place != order.end() && owner_of((*place)->name) == owner) ++place;
    order.insert(place, &input);
  }
  return order;
}

/// Whether a square has one value above its diagonal, and one other everywhere else.
bool is_causal_mask(const HostTensor& square) {
  const int64_t side = square.type.shape.back();
  const size_t bytes = size_of(square.type.dtype);
  const auto equal = [&](int64_t a, int64_t b) {
    return std::memcmp(&square.bytes[a * bytes], &square.bytes[b * bytes], bytes) == 0;
  };
  for (int64_t index = 0; index < side * side; ++index) {
    if (!equal(index, index % side > index / side ? 1 : 0)) return false;
  }
  return !equal(0, 1);
}

class StateReader {
 public:
  StateReader(const pt2::Archive& archive, const ModuleNames& names) : archive_(archive), names_(names) {}

  ModuleState read(std::span<const pt2::Program* const> programs, const BufferWrites& writes) {
    for (const pt2::Input* input : in_state_dict_order(*programs.front())) add_tensor(*input);
    for (const pt2::Program* program : programs) {
      for (const pt2::Input& input : program->inputs) add_constant(input);
    }
    std::map<std::string, bool> written = writes.written;
    for (const auto& [mean, norm] : writes.norms) follow_norm(mean, norm, written);
    for (const auto& [name, from_batch] : written) follow(name, 1, add_count(name));
    refuse_overlaps();
    build_in_causal_masks();
    return std::move(state_);
  }

 private:
  const pt2::StoredTensor& stored(const std::string& name) const {
    const auto found = archive_.tensors().find(name);
    if (found == archive_.tensors().end()) refuse("{} lacks the tensor {}.\n  Export it again.", file(), quote(name));
    return found->second;
  }

  const std::string& file() const { return archive_.file().name(); }

  /// Gives `name` to the tensor that has the same elements, if there is one.
  Parameter* tie(const std::string& name) {
    std::vector<std::string>& neighbours = by_storage_[stored(name).storage];
    for (const std::string& other : neighbours) {
      if (!state_.index_of.contains(other) || !stored(name).is_tied_to(stored(other))) continue;
      return &state_.tensors[state_.index_of[name] = state_.index_of.at(other)];
    }
    neighbours.push_back(name);
    return nullptr;
  }

  void add_tensor(const pt2::Input& input) {
    const pt2::StoredTensor& source = stored(input.name);
    Parameter* tensor = tie(input.name);
    if (tensor != nullptr) {
      tensor->aliases.push_back(input.name);
    } else {
      state_.index_of[input.name] = state_.tensors.size();
      tensor = &state_.tensors.emplace_back(
          Parameter{.name = input.name,
                    .layer = names_.layer_of(input.name),
                    .shape = source.shape,
                    .role = Role::frozen,
                    .learnable = false,
                    .stored_dtype = source.dtype == ScalarType::i64 ? DType::i64 : graph_dtype(source.dtype)});
    }
    if (input.kind == pt2::Input::Kind::parameter) {
      tensor->learnable = true;
      if (source.requires_grad && element_count(source.shape) > 0) tensor->role = Role::trained;
    }
    if (graph_dtype(source.dtype) == DType::i32) refuse_large_integers(input.name);
    state_.state_dict.push_back({.name = input.name, .tensor = tensor->name, .dtype = safetensors_name(source.dtype)});
  }

  void refuse_large_integers(const std::string& name) const {
    const HostTensor integers = archive_.read(name);
    for (const int64_t value : integers.values<int32_t>()) {
      if (std::abs(value) <= largest_exact_integer) continue;
      refuse(
          "{}: the buffer {} holds {}, but integers in a state_dict are supported only up to {}.\n  Register it with "
          "persistent=False.",
          file(), quote(name), value, largest_exact_integer);
    }
  }

  void add_constant(const pt2::Input& input) {
    if (input.kind == pt2::Input::Kind::user || state_.index_of.contains(input.name)) return;
    if (state_.constants.contains(input.name) || tie(input.name) != nullptr) return;
    state_.constants[input.name] = archive_.read(input.name);
  }

  /// The step adds up each pass's value of it, and `count` what that sum is divided by.
  void follow(const std::string& name, double momentum, size_t count) {
    Parameter& tensor = written_tensor(name);
    if (tensor.role != Role::frozen) {
      refuse("{}: forward writes to {} {}, which is not supported.\n  Compute a new tensor from it instead.", file(),
             quote(name), tensor.role == Role::trained ? "in place while it is being trained" : "in two ways");
    }
    tensor.role = Role::running_statistic;
    tensor.momentum = momentum;
    tensor.count = count;
  }

  Parameter& written_tensor(const std::string& name) {
    if (!state_.index_of.contains(name)) {
      refuse(
          "{}: forward writes to {}, which is not in the state_dict, so no checkpoint would have it.\n  Register it "
          "with register_buffer, and leave it persistent.",
          file(), quote(name));
    }
    return state_.tensors[state_.index_of.at(name)];
  }

  size_t add_count(const std::string& statistic) {
    std::string layer = written_tensor(statistic).layer;
    state_.tensors.push_back({.name = statistic + ".updates",
                              .layer = std::move(layer),
                              .shape = {1},
                              .role = Role::batch_count,
                              .learnable = false,
                              .stored_as = StoredAs::integer,
                              .persistent = false});
    return state_.tensors.size() - 1;
  }

  void follow_norm(const std::string& mean, const BufferWrites::Norm& norm, std::map<std::string, bool>& written) {
    const std::string tracked = owner_of(mean) + (owner_of(mean).empty() ? "" : ".") + "num_batches_tracked";
    // That buffer can be the count if it goes up by one in a step.
    const bool counts_steps = norm.momenta.size() == 1 && written.contains(tracked) &&
                              written_tensor(tracked).stored_type() == TensorType{.dtype = DType::i64};
    const size_t count = counts_steps ? state_.index_of.at(tracked) : add_count(mean);
    if (counts_steps) {
      written.erase(tracked);
      state_.tensors[count].shape = {1};
      state_.tensors[count].role = Role::batch_count;
      state_.tensors[count].stored_as = StoredAs::integer;
    }
    double kept = 1;
    for (const double momentum : norm.momenta) kept *= 1 - momentum;
    const double momentum = norm.momenta.size() == 1 ? norm.momenta.front() : 1 - kept;
    follow(mean, momentum, count);
    follow(norm.running_var, momentum, count);
  }

  // Attention is fused only if its mask is known to be causal, and nanoGPT keeps that in a buffer.
  void build_in_causal_masks() {
    for (Parameter& tensor : state_.tensors) {
      const Shape& shape = tensor.shape;
      if (!tensor.is_constant() || shape.size() < 2 || shape.back() < 2 ||
          element_count(shape) != shape.back() * shape.back() || shape.back() != shape[shape.size() - 2]) {
        continue;
      }
      HostTensor values = archive_.read(tensor.name);
      tensor.is_built_in = is_causal_mask(values);
      if (tensor.is_built_in) state_.constants[tensor.name] = std::move(values);
    }
  }

  void refuse_overlaps() const {
    const auto changes = [&](const std::string& name) {
      return state_.index_of.contains(name) && state_.tensors[state_.index_of.at(name)].role != Role::frozen;
    };
    for (const auto& [storage, names] : by_storage_) {
      for (const std::string& name : names) {
        const auto other = std::ranges::find_if(names, [&](const std::string& one) {
          return changes(name) && one != name && stored(one).overlaps(stored(name));
        });
        if (other == names.end()) continue;
        refuse(
            "{}: {} and {} are different views of one memory, so that in PyTorch a change to one changes the other. "
            "That is not supported.\n  To tie them, keep one, and take the view in forward. To part them, clone() one.",
            file(), quote(name), quote(*other));
      }
    }
  }

  const pt2::Archive& archive_;
  const ModuleNames& names_;
  ModuleState state_;
  std::map<std::string, std::vector<std::string>> by_storage_;  ///< One name for each tensor.
};

}  // namespace

ModuleState read_module_state(const pt2::Archive& archive, std::span<const pt2::Program* const> programs,
                              const BufferWrites& writes, const ModuleNames& names) {
  return StateReader(archive, names).read(programs, writes);
}

HostTensor value_in(const pt2::Archive& archive, const Parameter& tensor) {
  if (!tensor.persistent) return HostTensor::zeros(tensor.name, tensor.stored_type());
  if (tensor.stored_type().dtype != DType::i64) return archive.read(tensor.name);
  return {.name = tensor.name, .type = tensor.stored_type(), .bytes = archive.read_bytes(tensor.name)};
}

}  // namespace exported

StateDict as_state_dict(const ExportedOptions& exported, const StateDict& weights) {
  StateDict entries;
  for (const StateEntry& entry : exported.state_dict) {
    const LazyTensor* source = weights.find(entry.tensor);
    if (source == nullptr) refuse("the saved weights lack the model's {}", entry.tensor);
    entries.emplace_back(*source).name = entry.name;
  }
  return entries;
}

}  // namespace lockstep
