#pragma once

#include "data/table/csv_options.hpp"
#include "lockstep/data/open_data.hpp"
#include "lockstep/io/text_content.hpp"

namespace lockstep {

/// `content` stands for `options.path`.
OpenedSource open_csv(const TextContent& content, CsvOptions options, const SourceRequest& request);

}  // namespace lockstep
