// A graph's edges as samples: a node, its true neighbour, and other nodes to rank that neighbour against.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/charset.hpp"
#include "data/edges/edge_list.hpp"
#include "data/edges/looks_like_edges.hpp"
#include "data/formats.hpp"
#include "data/rows_file.hpp"
#include "data/table/parsing/large_vector.hpp"
#include "data/table/parsing/records.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/core/random.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

constexpr const char* nodes_file = "nodes.txt";
constexpr const char* ends_file = "edge_columns.txt";

struct EdgesOptions {
  std::filesystem::path path;
  int64_t negatives = 0;
  EdgeListOptions list;
};

/// For training, samples 2i and 2i + 1 are edge i in its two directions. Otherwise sample i is edge i as it stands.
class EdgeSource : public SampleSource {
 public:
  EdgeSource(std::vector<Edge> edges, const EdgesOptions& options, const Encoding& encoding, uint64_t seed,
             SourceUse use)
      : edges_(std::move(edges)),
        directions_(use == SourceUse::train ? 2 : 1),
        // Epochs count from 1, so no sample is trained with the keys of epoch 0.
        evaluation_key_(random_bits(random_key(seed, RandomPurpose::sample), 0)),
        info_{.samples = directions_ * std::ssize(edges_),
              .spec = {{{.name = default_input_name,
                         .type = {.shape = {2 + options.negatives}, .dtype = DType::i32},
                         .ids = encoding.id_count}}},
              .fingerprint = hash_bytes(std::as_bytes(std::span(edges_)),
                                        hash_bytes(std::as_bytes(std::span(encoding.files.at(nodes_file))))),
              .inputs_name = options.path.string(),
              .targets_name = options.path.string(),
              .encoding = encoding} {}

  const SourceInfo& info() const override { return info_; }

  void read(int64_t id, SampleKey key, SampleBuffers fields) const override {
    const std::span<int32_t> nodes = elements_of<int32_t>(fields.front());
    if (nodes.empty()) return;
    const Edge edge = edges_[id / directions_];
    const bool reversed = id % directions_ == 1;
    nodes[0] = reversed ? edge.to : edge.from;
    nodes[1] = reversed ? edge.from : edge.to;
    const uint64_t draws = key.value_or(random_bits(evaluation_key_, id));
    for (size_t i = 2; i < nodes.size(); ++i) {
      // Dropout's streams count up from 0. The true node is left out, since it would tie with itself.
      const auto drawn = static_cast<int32_t>(random_bits(draws, ~i) % (info_.encoding.id_count - 1));
      nodes[i] = drawn < nodes[1] ? drawn : drawn + 1;
    }
  }

 private:
  std::vector<Edge> edges_;
  int64_t directions_;
  uint64_t evaluation_key_;
  SourceInfo info_;
};

/// Moves a fraction of the edges out. All lines that join the same two nodes go together, or one would give another
/// away.
std::vector<Edge> hold_out(std::vector<Edge>& edges, const SourceRequest& request, const std::string& file) {
  const uint64_t key = random_key(request.seed, RandomPurpose::holdout);
  // It is one-to-one, so two pairs of nodes never draw the same lot.
  const auto lot_of = [&](const Edge& edge) {
    return random_bits(key,
                       (static_cast<uint64_t>(std::min(edge.from, edge.to)) << 32U) | std::max(edge.from, edge.to));
  };
  std::vector<uint64_t> lots;
  reserve_on_huge_pages(lots, edges.size());
  std::ranges::transform(edges, std::back_inserter(lots), lot_of);
  const int64_t wanted =
      std::min<int64_t>(std::llround(request.holdout * static_cast<double>(edges.size())), std::ssize(edges) - 1);
  std::ranges::nth_element(lots, lots.begin() + wanted);
  std::vector<Edge> held_out;
  held_out.reserve(wanted);
  size_t kept = 0;
  for (const Edge edge : edges) (lot_of(edge) < lots[wanted] ? held_out.emplace_back() : edges[kept++]) = edge;
  if (held_out.empty()) {
    refuse("\"data.holdout\" is {}, which leaves none of the {} of {} to evaluate on.\n  Raise it, or remove it.",
           request.holdout, count_of(std::ssize(edges), "edge"), file);
  }
  edges.resize(kept);
  // Training knows no direction, so the score must not depend on which column has the hubs, which are easier to rank.
  for (size_t i = 1; i < held_out.size(); i += 2) std::swap(held_out[i].from, held_out[i].to);
  return held_out;
}

OpenedSource open_for_training(EdgeList list, const EdgesOptions& options, const SourceRequest& request) {
  if (list.nodes.size() < 2)
    refuse("{} names only one node, so there is none to rank it against.", options.path.string());
  Encoding encoding{.id_count = static_cast<int64_t>(list.nodes.size())};
  std::string& names = encoding.files[nodes_file];
  for (size_t id = 0; id < list.nodes.size(); ++id) names += list.name_of(id) + '\n';
  if (request.edition() > 1) {
    for (const std::string& name : list.end_names) encoding.files[ends_file] += name + '\n';
  }

  OpenedSource opened{.notices = std::move(list.notices)};
  if (request.holdout > 0) {
    opened.held_out = std::make_shared<EdgeSource>(hold_out(list.edges, request, options.path), options, encoding,
                                                   request.seed, SourceUse::eval);
  }
  opened.source = std::make_shared<EdgeSource>(std::move(list.edges), options, encoding, request.seed, request.use);
  return opened;
}

OpenedSource open_with_known_nodes(EdgeList list, const EdgesOptions& options, const SourceRequest& request) {
  const std::string file = options.path.string();
  const auto names = request.encoding->files.find(nodes_file);
  const int64_t nodes = request.encoding->id_count;
  if (names == request.encoding->files.end() || nodes < 2 || std::ranges::count(names->second, '\n') != nodes) {
    refuse("{} cannot be read as edges, since the model's {} does not name its nodes.", file, nodes_file);
  }
  std::vector<int32_t> trained_ids(list.nodes.size(), -1);
  std::string_view rest = names->second;
  for (int32_t id = 0; id < nodes; ++id) {
    const std::string_view name = rest.substr(0, rest.find('\n'));
    const std::optional<std::string> key = options.list.key_of(name);
    if (const auto here = list.nodes.find(key ? *key : name)) trained_ids[*here] = id;
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
  }

  std::vector<Edge> edges;
  for (const auto [from, to] : list.edges) {
    if (trained_ids[from] >= 0 && trained_ids[to] >= 0) edges.push_back({trained_ids[from], trained_ids[to]});
  }
  if (edges.size() < list.edges.size()) {
    const std::string example = excerpt(list.name_of(std::ranges::find(trained_ids, -1) - trained_ids.begin()));
    if (edges.empty() || request.use == SourceUse::predict) {
      refuse("{} has nodes that the training data lacks, such as {}.\n  Remove their edges.", file, example);
    }
    list.notices.push_back(
        {.text = fmt::format("{}: left out {} with a node that the training data lacks, such as {}", file,
                             count_of(std::ssize(list.edges) - std::ssize(edges), "edge"), example),
         .warning = true});
  }
  return {
      .source = std::make_shared<EdgeSource>(std::move(edges), options, *request.encoding, request.seed, request.use),
      .notices = std::move(list.notices),
      .kept = std::move(list.kept)};
}

EdgesOptions for_request(EdgesOptions options, const SourceRequest& request) {
  options.list.keep = request.keep;
  // Training takes each edge both ways, so a prediction may follow the header in any run.
  options.list.in_file_order = request.edition() == 1 && request.use != SourceUse::predict;
  options.list.merges_unicode_forms = request.edition() > 1;
  if (request.encoding == nullptr || options.list.in_file_order) return options;
  const auto stored = [&](const char* file) {
    return request.encoding->files.contains(file) ? std::string_view(request.encoding->files.at(file))
                                                  : std::string_view();
  };
  options.list.trained_nodes = stored(nodes_file);
  for (std::string_view rest = stored(ends_file); !rest.empty();) options.list.end_names.emplace_back(take_line(rest));
  return options;
}

SourceOptions read_edges_options(const Section& source) {
  EdgesOptions options{
      .path = source.file("path", "a text file with two node names on each line"),
      .negatives = source.integer(
          "negatives",
          {.help = "the random nodes that each edge is ranked against", .fallback = 5, .min = 1, .max = 100'000}),
      .list = {.delimiter = read_delimiter(source)}};
  constexpr std::string_view header_help = "whether the first line names the columns; guessed if absent";
  if (source.has("header")) options.list.header = source.flag("header", false, header_help);
  return {.open = [options, charset = read_charset(source)](const SourceRequest& request) {
    const EdgesOptions wanted = for_request(options, request);
    if (!request.targets.negatives) {
      refuse("{} is a list of edges, which have no labels.\n  Set \"loss.type\" to \"negative_sampling\".",
             wanted.path.string());
    }
    EdgeList list = read_edge_list(TextContent(FileContent(wanted.path), charset_for(charset, request)), wanted.list);
    return request.use == SourceUse::train ? open_for_training(std::move(list), wanted, request)
                                           : open_with_known_nodes(std::move(list), wanted, request);
  }};
}

bool is_edge_list(const OutlineRequest& request) {
  return may_hold_rows(request) && !request.label && !request.text && !request.decimal &&
         looks_like_edges(content_of(request), is_named_as_table(request));
}

DataOutline outline_edges(const OutlineRequest& request) {
  const EdgeList list =
      read_edge_list(content_of(request), {.header = request.no_header ? std::optional(false) : std::nullopt});
  return EdgesOutline{.edges = std::ssize(list.edges), .nodes = static_cast<int64_t>(list.nodes.size())};
}

}  // namespace

Format edges_format() {
  return {.name = "edges",
          .read_options = read_edges_options,
          .keys_for = keys_with_path,
          .takes_arrays = false,
          .names_file = nodes_file,
          .model_use = ModelUse::export_weights,
          .recognises = is_edge_list,
          .outline = outline_edges,
          .init_flags = {"--no-header", "--encoding"}};
}

}  // namespace lockstep
