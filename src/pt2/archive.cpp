#include "lockstep/pt2/archive.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "pt2/fields.hpp"
#include "pt2/members.hpp"
#include "pt2/stored_tensor.hpp"

namespace lockstep::pt2 {
namespace {

int64_t stored_count(const Document& size) {
  const int64_t count = integer_of(size.at("as_int"));
  if (count < 0 || count > (int64_t{1} << 53U)) throw Malformed("a stored tensor has an impossible size");
  return count;
}

Shape stored_counts(const Document& sizes) {
  Shape counts;
  for (const Document& size : list_of(sizes)) counts.push_back(stored_count(size));
  return counts;
}

// From an entry of a config. Messages begin with `what`.
StoredTensor stored_tensor(const Document& entry, const std::string& folder, const std::string& what) {
  if (entry.at("use_pickle").get<bool>()) {
    refuse(
        "{} is pickled, as subclasses of Tensor and other objects are, and lockstep opens no pickle\n  Make it a plain "
        "tensor before exporting: dequantize it, or gather it if it is sharded.",
        what);
  }
  const Document& meta = entry.at("tensor_meta");
  if (meta.at("device").at("type") == "meta") {
    refuse("{} has no values, since it is on the meta device\n  Load or initialise the weights before exporting.",
           what);
  }
  StoredTensor tensor{.dtype = scalar_type_of(meta.at("dtype")),
                      .shape = stored_counts(meta.at("sizes")),
                      .strides = stored_counts(meta.at("strides")),
                      .offset = stored_count(meta.at("storage_offset")),
                      .requires_grad = meta.at("requires_grad").get<bool>(),
                      .storage = folder + entry.at("path_name").get<std::string>()};
  if (tensor.dtype == ScalarType::other || !is_strided(meta.at("layout"))) {
    refuse("{} is sparse, or has {}\n  Make it dense and real, such as float32, before exporting.", what,
           name_of(ScalarType::other));
  }
  if (tensor.strides.size() != tensor.shape.size()) throw Malformed("a tensor's strides do not fit its axes");
  return tensor;
}

// Strides of 0, and many views of one storage, could make a small file stand for any amount of memory.
void check_unpacked_bytes(const std::map<std::string, StoredTensor>& tensors, double stored,
                          const std::string& origin) {
  const double limit = 4 * stored + 0x1p28;
  std::set<std::tuple<std::string, int64_t, Shape, Shape>> seen;
  double bytes = 0;
  for (const auto& [name, tensor] : tensors) {
    if (!seen.emplace(tensor.storage, tensor.offset, tensor.shape, tensor.strides).second) continue;
    auto own = static_cast<double>(element_size(tensor.dtype));
    for (const int64_t size : tensor.shape) own *= static_cast<double>(std::max<int64_t>(size, 1));
    bytes += own;
    if (bytes > limit) {
      refuse("{}: with {}, its tensors repeat their storage to over {}\n  Expand such a tensor in forward instead.",
             origin, quote(name), format_bytes(static_cast<uint64_t>(limit)));
    }
  }
}

void check_stored_inputs(const Program& program, const std::map<std::string, StoredTensor>& tensors,
                         const std::string& origin) {
  for (const Input& input : program.inputs) {
    if (input.kind == Input::Kind::user) continue;
    const TensorMeta& meta = program.graph.meta(input.tensor);
    const auto stored = tensors.find(input.name);
    if (stored == tensors.end() || stored->second.dtype != meta.dtype ||
        std::ranges::any_of(meta.sizes, &Size::depends_on_batch) || stored->second.shape != sizes_at(meta.sizes, 1)) {
      refuse("{} is damaged: it does not store {} as its graph takes it\n  Export the model again.", origin,
             quote(input.name));
    }
  }
}

}  // namespace

Archive::Archive(FileContent file) : file_(std::move(file)), members_(std::make_shared<Members>(file_)) {
  const std::string& origin = file_.name();
  program_ = std::make_shared<const Program>(parse_program(as_text(members_->at("models/model.json").bytes()), origin));

  for (const std::string kind : {"weights", "constants"}) {
    const FileContent config = members_->at(fmt::format("data/{0}/model_{0}_config.json", kind));
    read_document(as_text(config.bytes()), origin, [&](const Document& source) {
      for (const auto& [name, entry] : entries_of(source.at("config"))) {
        tensors_.emplace(one_line(name), stored_tensor(entry, "data/" + kind + "/", origin + ": " + quote(name)));
      }
    });
  }

  std::map<std::string, size_t> storage_bytes;
  for (const auto& [name, tensor] : tensors_) {
    const std::optional<int64_t> end = end_of(tensor);
    if (end == 0) continue;
    const size_t bytes = storage_bytes[tensor.storage] = members_->at(tensor.storage).bytes().size();
    if (!end || *end * element_size(tensor.dtype) > bytes) {
      refuse("{} is damaged: {} reaches past the end of its storage\n  Export the model again.", origin, quote(name));
    }
  }
  double stored = 0;
  for (const auto& [storage, bytes] : storage_bytes) stored += static_cast<double>(bytes);
  check_unpacked_bytes(tensors_, stored, origin);
  check_stored_inputs(*program_, tensors_, origin);
}

std::vector<std::byte> Archive::read_bytes(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) refuse("{} has no tensor {}\n  Export the model again.", file_.name(), quote(name));
  const StoredTensor& tensor = found->second;
  if (end_of(tensor) == 0) return {};
  file_.check_unchanged();
  return row_major_bytes(tensor, members_->at(tensor.storage).bytes());
}

HostTensor Archive::read(const std::string& name) const {
  std::vector<std::byte> bytes = read_bytes(name);
  const StoredTensor& tensor = tensors_.at(name);
  return {.name = name,
          .type = {.shape = tensor.shape, .dtype = graph_dtype(tensor.dtype)},
          .bytes = to_graph_dtype(tensor.dtype, std::move(bytes), file_.name() + ": " + quote(name))};
}

std::optional<FileContent> Archive::extra(std::string_view name) const {
  return members_->find("extra/" + std::string(name));
}

}  // namespace lockstep::pt2
