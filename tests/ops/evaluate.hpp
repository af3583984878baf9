#pragma once

#include <cmath>

#include "backends/op_test/expression.hpp"
#include "backends/op_test/table.hpp"
#include "lockstep/backends/reference/backend.hpp"
#include "support/catch.hpp"

namespace lockstep::test {

using Function = std::function<ops::Tensor(Tensors)>;

inline HostTensor evaluate(const Function& function, const std::vector<HostTensor>& inputs) {
  return outputs_of(*reference::make_backend(), make_case(Expression(function), "", inputs)).front();
}

/// Of the sum of the function's result.
inline HostTensor gradient(const Function& function, const std::vector<HostTensor>& inputs, size_t by = 0) {
  const auto backward = [&](Tensors x) {
    const ops::Tensor y = function(x);
    return ops::grad({y}, {x[by]}, {full_like(y, 1)}).front();
  };
  return evaluate(backward, inputs);
}

inline void check_floats(const HostTensor& actual, const Shape& shape, const std::vector<float>& expected) {
  REQUIRE(to_string(actual.type) == to_string(TensorType{shape}));
  for (size_t i = 0; i < expected.size(); ++i) {
    const float value = actual.values<float>()[i];
    CAPTURE(i, value, expected[i]);
    CHECK((std::isnan(expected[i]) ? std::isnan(value) : value == Approx(expected[i]).epsilon(1e-6)));
  }
}

}  // namespace lockstep::test
