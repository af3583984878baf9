#pragma once

// Which of the data's fields goes to which argument of `forward`.

#include <map>
#include <string>

#include "lockstep/model/exported.hpp"
#include "lockstep/ops/tensor.hpp"
#include "model/builder.hpp"

namespace lockstep::exported {

struct ForwardArgument {
  enum class Source {
    input,
    labels,
    ones,  ///< The `attention_mask` of text, which has no padding.
  };

  std::string name;
  Shape shape;  ///< Of one sample.
  pt2::ScalarType dtype = pt2::ScalarType::f32;
  Source source = Source::input;
  std::string input;  ///< The data's name for it.
};

/// By their names. Refuses an input that no argument takes, and an argument that gets nothing.
std::map<std::string, ForwardArgument> match_arguments(const pt2::Program& program, const DataOffer& data);

/// A batch of the argument. Refuses data of another shape or dtype.
ops::Tensor pass_argument(ModelBuilder& model, const ForwardArgument& argument);

}  // namespace lockstep::exported
