#include "data/arrays/new_arrays.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "lockstep/core/text.hpp"
#include "lockstep/io/file_names.hpp"
#include "lockstep/io/zip_archive.hpp"

namespace lockstep {
namespace {

bool is_whole_archive(const std::string& path) {
  return extension_of(path) == ".npz" && split_array_path(path).member.empty();
}

std::string member_in(const Json& trained_path) {
  return trained_path.is_string() ? split_array_path(trained_path.get<std::string>()).member : "";
}

std::string with_member(const std::string& path, const std::string& member) {
  return std::filesystem::absolute(is_whole_archive(path) && !member.empty() ? path + ':' + member : path);
}

Json named_inputs(const NewSource& given) {
  const std::span<const Field> inputs = given.spec.inputs();
  Json paths = Json::object();
  if (!is_whole_archive(given.path)) {
    if (inputs.size() == 1) return {{inputs.front().name, with_member(given.path, "")}};
    std::string example;
    for (const Field& input : inputs) example += fmt::format(", {}=...", input.name);
    refuse("the model has {}, but {} is one array.\n  Save them together, as in numpy.savez(\"new.npz\"{}).",
           count_of(std::ssize(inputs), "input"), given.path, example);
  }
  const ZipArchive archive{FileContent(given.path)};
  const auto has = [&](const std::string& member) { return std::ranges::count(archive.names(), member + ".npy") > 0; };
  for (const Field& input : inputs) {
    const std::string trained = member_in(given.trained.value("inputs", Json::object()).value(input.name, Json()));
    if (!has(trained) && !has(input.name) && inputs.size() > 1) {
      refuse("{} has no array for the model's input {}.\n  Add it, as in numpy.savez(..., {}=...).", given.path,
             quote(input.name), input.name);
    }
    // Training's member comes first: an input "price" may have been read from "log_price", beside a raw "price".
    paths[input.name] = with_member(given.path, has(trained) ? trained : input.name);
  }
  return paths;
}

}  // namespace

Json keys_for_arrays(const NewSource& given) {
  const auto trained_member = [&](const char* key) { return member_in(given.trained.value(key, Json())); };
  const Json inputs =
      given.spec.has_named_inputs() ? named_inputs(given) : Json(with_member(given.path, trained_member("inputs")));
  const std::string labels =
      with_member(given.labels.value_or(split_array_path(given.path).file), trained_member("labels"));
  if (given.use == SourceUse::eval && given.spec.has_target() && !given.labels &&
      split_array_path(labels).member.empty()) {
    refuse("{} holds only the inputs.\n  Name the labels too, as in --labels y.npy or --labels test.npz:y.",
           given.path);
  }
  return {{"inputs", inputs}, {"labels", labels}};
}

}  // namespace lockstep
