#include "lockstep/data/encoding.hpp"

#include <nlohmann/json.hpp>

#include "lockstep/core/json_count.hpp"
#include "lockstep/data/passes.hpp"

namespace lockstep {
namespace {

constexpr const char* own_file = "encoding.json";

}  // namespace

NamedFiles to_files(const Encoding& encoding) {
  Json fields{{"edition", encoding.edition},
              {"class_names", encoding.class_names},
              {"id_count", encoding.id_count},
              {"input_divisor", encoding.input_divisor},
              {"target_offset", encoding.target_offset},
              {"target_scale", encoding.target_scale}};
  if (!encoding.byte_inputs.empty()) fields["byte_inputs"] = encoding.byte_inputs;
  NamedFiles files = encoding.files;
  // A class may be named after a folder, whose name can be any bytes.
  files[own_file] = fields.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
  return files;
}

Encoding encoding_from_files(NamedFiles files) {
  files.erase(split_file);
  files.erase(content_file);
  const auto own = files.extract(own_file);
  Encoding encoding{.files = std::move(files), .edition = 1};
  if (own.empty()) return encoding;
  const Json fields = parse_json(own.mapped(), own_file);
  try {
    const int64_t edition = fields.contains("edition") ? count_in(fields.at("edition")) : 1;
    if (edition < 1 || edition > Encoding::current_edition) {
      refuse(
          "the checkpoint's {} is of edition {}, but this lockstep knows only 1 to {}.\n  Use the lockstep that wrote "
          "it.",
          own_file, edition, Encoding::current_edition);
    }
    encoding.edition = static_cast<int>(edition);
    fields.at("class_names").get_to(encoding.class_names);
    encoding.id_count = count_in(fields.at("id_count"));
    fields.at("input_divisor").get_to(encoding.input_divisor);
    if (fields.contains("byte_inputs")) fields.at("byte_inputs").get_to(encoding.byte_inputs);
    fields.at("target_offset").get_to(encoding.target_offset);
    fields.at("target_scale").get_to(encoding.target_scale);
  } catch (const Json::exception& problem) {
    refuse("the checkpoint's {} is not as lockstep writes it: {}", own_file, problem.what());
  }
  return encoding;
}

}  // namespace lockstep
