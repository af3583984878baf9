#include "tokenizer/post_processor.hpp"

namespace lockstep::tokenizers {
namespace {

int32_t read_id(const Part& id, int64_t ids) {
  if (id.id() >= ids) id.reject("is the id of no token");
  return id.id();
}

int32_t id_of_pair(const Part& pair, int64_t ids) {
  const std::vector<Part> token_and_id = pair.items();
  if (token_and_id.size() != 2) pair.reject("must be a token and its id");
  return read_id(token_and_id.back(), ids);
}

PostProcessor read_template(const Part& step, int64_t ids) {
  PostProcessor around;
  int texts = 0;
  for (const Part& piece : step["single"].items()) {
    if (!piece["Sequence"].is_null()) {
      ++texts;
      continue;
    }
    const Part listed = step["special_tokens"][piece["SpecialToken"]["id"].text()]["ids"];
    if (listed.is_null()) listed.reject("must be a list");
    for (const Part& id : listed.items()) (texts == 0 ? around.prefix : around.suffix).push_back(read_id(id, ids));
  }
  if (texts != 1) step["single"].reject_as_unsupported();
  return around;
}

}  // namespace

PostProcessor read_post_processor(const Part& description, int64_t ids) {
  PostProcessor around;
  for (const Part& step : description.steps("processors")) {
    const std::string& type = step["type"].text();
    if (type == "ByteLevel") continue;  // It changes only the tokens' offsets.
    // A second one would take the first one's pieces for a pair of texts.
    if (around != PostProcessor()) step["type"].reject_as_unsupported();
    if (type == "TemplateProcessing") {
      around = read_template(step, ids);
    } else if (type == "RobertaProcessing" || type == "BertProcessing") {
      around = {.prefix = {id_of_pair(step["cls"], ids)}, .suffix = {id_of_pair(step["sep"], ids)}};
    } else {
      step["type"].reject_as_unsupported();
    }
  }
  return around;
}

}  // namespace lockstep::tokenizers
