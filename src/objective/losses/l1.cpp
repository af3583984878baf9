#include "objective/error_loss.hpp"

namespace lockstep::losses {

LossOptions read_l1(const Section& /*section*/) {
  return error_loss(ErrorFunction([](auto error) { return abs(error); }));
}

}  // namespace lockstep::losses
