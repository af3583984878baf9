#include "objective/regression.hpp"

#include <string>
#include <vector>

namespace lockstep::losses {

PredictionTable Regression::prediction_table(const Encoding& encoding) const {
  return {.columns = width_ == 1 ? std::vector<std::string>{"prediction"} : numbered_columns("prediction", width_),
          .row = [units = LabelUnits(encoding)](std::span<const float> outputs) {
            PredictionRow row;
            row.reserve(outputs.size());
            for (const float output : outputs) row.push_back(units.cell_of(output));
            return row;
          }};
}

}  // namespace lockstep::losses
