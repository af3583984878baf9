#pragma once

#include <string>
#include <vector>

#include "pt2/fields.hpp"

namespace lockstep::pt2 {

/// A tensor that `forward` takes.
struct UserInput {
  std::string name;
  std::string tensor;
  std::vector<std::string> spellings;  ///< How conditions may name it: `['batch']['ids']`.
};

struct Signature {
  std::vector<Input> inputs;
  std::vector<UserInput> user_inputs;
  std::vector<std::string> output_names;
};

/// From a `graph_module`.
Signature read_signature(const Document& module, const std::string& origin);

}  // namespace lockstep::pt2
