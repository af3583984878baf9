#pragma once

#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "lockstep/compile/compile.hpp"
#include "runtime/plan/memory_plan.hpp"
#include "runtime/step/program.hpp"

namespace lockstep {

/// An input of an op, and where it lies.
struct Operand {
  TensorType type;
  Address address;
};

/// A value of a graph, and where it lies.
struct BoundValue {
  ValueId value = 0;
  Address address;
};

/// Ops and graphs that run one after another on declared memory. Each is compiled as it is added.
class Routine {
 public:
  /// Does nothing.
  Routine() = default;
  /// `scratch` grows to what the routine needs.
  Routine(Backend& backend, Address scratch) : backend_(&backend), scratch_(scratch) {}

  /// `outputs` are those that the op does not write in place.
  template <typename ConcreteOp>
  void add(ConcreteOp op, const std::vector<Operand>& inputs, const std::vector<Address>& outputs = {}) {
    add_op(std::make_shared<ConcreteOp>(std::move(op)), inputs, outputs);
  }
  void add_op(std::shared_ptr<const Op> op, const std::vector<Operand>& inputs,
              const std::vector<Address>& outputs = {});
  /// `bound` holds each input that the graph reads, and each result that is wanted.
  void add_graph(const Graph& graph, const std::vector<BoundValue>& bound, const CompileOptions& options = {});

  /// Once the memory is allocated. The routine must outlive `program`.
  void append_to(Program& program) const;

 private:
  struct BoundPlan {
    Plan plan;
    std::vector<Address> addresses;
  };

  void add_plan(Plan plan, std::vector<Address> addresses);

  Backend* backend_ = nullptr;
  Address scratch_;
  std::deque<BoundPlan> plans_;
};

}  // namespace lockstep
