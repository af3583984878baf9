#pragma once

#include "init/setting.hpp"
#include "init/starter_configs.hpp"

namespace lockstep {

/// For a table whose `text` is set: an encoder that is fine-tuned, or without a model a small new one.
Starter text_column_starter(const TableOutline& table, const Setting& setting);

}  // namespace lockstep
