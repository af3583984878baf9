#include "lockstep/data/outline.hpp"

#include <algorithm>

#include "data/edges/edge_list.hpp"
#include "data/guess_format.hpp"
#include "data/images/survey.hpp"
#include "data/table/table_outline.hpp"
#include "data/text/documents.hpp"
#include "data/text/json_documents.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/io/folder.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

ImagesOutline outline_images(const fs::path& folder) {
  ImagesOutline outline{.train = folder};
  if (fs::is_directory(folder / "train")) {
    outline.train = folder / "train";
    for (const char* split : {"test", "validation", "valid", "val"}) {
      if (fs::is_directory(folder / split) && !list_folder(folder / split).folders.empty())
        outline.eval = folder / split;
    }
  }
  const FoundImages found = find_labelled_images(outline.train, {});
  outline.images = found.list.size();
  outline.classes = std::ssize(found.class_names);
  if (outline.classes < 2) {
    refuse("{} has only one class, {}.\n  Make a folder of images for each class.", outline.train.string(),
           quote(found.class_names.front()));
  }

  constexpr int64_t looked_at = 16;
  std::vector<int64_t> sides;
  for (int64_t id = 0; id < outline.images; id += divide_up(outline.images, looked_at)) {
    try {
      with_image_file(found.list.path(id), [&](std::string_view file) {
        const ImageSize size = Image(file).size();
        sides.push_back(std::min(size.height, size.width));
      });
    } catch (const CorruptSample&) {
      // Training names every corrupt image, and says what to do.
      if (outline.images - id <= divide_up(outline.images, looked_at) && sides.empty()) throw;
    }
  }
  std::ranges::sort(sides);
  outline.shorter_side = sides[sides.size() / 2];
  return outline;
}

TextContent content_of(const OutlineRequest& request) {
  return {FileContent(request.path), {.name = request.encoding}};
}

std::optional<std::string> find_field(const OutlineRequest& request) {
  std::vector<fs::path> files{request.path};
  if (fs::is_directory(request.path)) {
    files.clear();
    for (const std::string& name : files_below(request.path)) files.push_back(request.path / name);
  }
  for (const fs::path& file : files) {
    std::error_code unreadable;
    if (!is_json_lines(file.string()) || fs::file_size(file, unreadable) == 0) continue;
    return request.field ? *request.field : find_text_field({FileContent(file), {.name = request.encoding}});
  }
  if (request.field) refuse("--field names a key of JSON Lines, but {} has none. Remove it.", request.path.string());
  return std::nullopt;
}

TextOutline outline_text(const OutlineRequest& request) {
  TextOutline outline{.field = find_field(request)};
  DocumentEncoder encoder(Tokenizer(), outline.field.value_or(""), 1, [](auto /*tokens*/) {});
  encoder.add(request.path, {.name = request.encoding});
  outline.bytes = encoder.tokens();
  return outline;
}

EdgesOutline outline_edges(const OutlineRequest& request) {
  const EdgeList list =
      read_edge_list(content_of(request), {.header = request.no_header ? std::optional(false) : std::nullopt});
  return {.edges = std::ssize(list.edges), .nodes = static_cast<int64_t>(list.nodes.size())};
}

void check_flags(const OutlineRequest& request, const std::string& format) {
  const auto check = [&](std::string_view flag, bool is_given, bool applies, std::string_view purpose) {
    if (!is_given || applies) return;
    refuse("{} is for {}, but {} is read as {}. Remove it.", flag, purpose, request.path.string(), quote(format));
  };
  check("--label", request.label.has_value(), format == "csv", "a table in CSV");
  check("--decimal", request.decimal.has_value(), format == "csv", "a table in CSV");
  check("--no-header", request.no_header, format == "csv" || format == "edges", "a table or a list of edges");
  check("--field", request.field.has_value(), format == "text", "JSON Lines");
  check("--encoding", request.encoding.has_value(), format != "images", "files of text");
}

}  // namespace

DataOutline outline_data(const OutlineRequest& request) {
  if (std::error_code cause; !fs::exists(fs::status(request.path, cause))) {
    refuse("cannot open {}: {}", request.path.string(), cause.message());
  }
  const std::string format = request.format ? *request.format : guess_format(request);
  check_flags(request, format);
  if (format == "csv") return outline_table(content_of(request), request);
  if (format == "images") return outline_images(request.path);
  if (format == "text") return outline_text(request);
  if (format == "edges") return outline_edges(request);
  refuse("--format is {}, but must be csv, images, text or edges.", quote(format));
}

}  // namespace lockstep
