#include "aten/table.hpp"

#include "lockstep/core/extern_function.hpp"

namespace lockstep::aten {

const std::vector<Family>& families() {
  static const std::vector<Family> all = {
      // LOCKSTEP_EXTERN(Family(), view_rows)(),
  };
  return all;
}

}  // namespace lockstep::aten
