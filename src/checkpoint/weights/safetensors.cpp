// A safetensors file is the length of a header in 8 bytes, that header in JSON, and then the tensors without gaps.

#include "lockstep/checkpoint/safetensors.hpp"

#include <fcntl.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <utility>

#include "checkpoint/weights/stored_types.hpp"
#include "lockstep/core/files.hpp"
#include "lockstep/core/json.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

constexpr size_t max_header_bytes = 4 << 20;  // Some 40,000 tensors.
constexpr uint64_t max_elements = uint64_t{1} << 48;

struct Entry {
  std::string name;
  const StoredType* stored = nullptr;
  Shape shape;
  uint64_t begin = 0;
  uint64_t end = 0;
};

bool is_list_of_counts(const Json& value) {
  return value.is_array() && std::ranges::all_of(value, &Json::is_number_unsigned);
}

/// What to do with a file that people often take for a safetensors one.
std::string_view advice_for(std::string_view content) {
  if (content.starts_with("PK\x03\x04") || content.starts_with("\x80\x02\x8a")) {
    return "\n  It looks like a torch.save file. Save it with safetensors.torch.save_file(model.state_dict(), FILE).";
  }
  if (content.starts_with("version https://git-lfs")) return "\n  It is a Git LFS pointer. Run git lfs pull.";
  return "";
}

class Reader {
 public:
  Reader(const std::filesystem::path& file, ExitCode on_failure)
      : name_(file.string()), on_failure_(on_failure), file_(file, on_failure) {}

  std::vector<HostTensor> read() const {
    const std::string_view header = header_text();
    const std::span<const std::byte> data = file_.bytes().subspan(sizeof(uint64_t) + header.size());
    const std::vector<Entry> entries = read_entries(parse_json(header, "the header of " + name_, on_failure_));
    check_coverage(entries, data.size());

    std::vector<HostTensor> tensors;
    for (const Entry& entry : entries) {
      tensors.push_back(HostTensor::zeros(entry.name, {.shape = entry.shape, .dtype = entry.stored->dtype}));
      entry.stored->widen(data.subspan(entry.begin, entry.end - entry.begin), tensors.back().bytes);
    }
    return tensors;
  }

 private:
  std::string_view content() const {
    return {reinterpret_cast<const char*>(file_.bytes().data()), file_.bytes().size()};
  }

  [[noreturn]] void reject(const std::string& problem) const {
    fail(on_failure_, "{} is not a valid safetensors file: {}.{}", name_, problem, advice_for(content()));
  }

  std::string_view header_text() const {
    uint64_t length = 0;
    if (content().size() <= sizeof length) reject("it has only " + count_of(std::ssize(content()), "byte"));
    std::memcpy(&length, content().data(), sizeof length);
    const std::string_view rest = content().substr(sizeof length);
    if (!rest.starts_with('{')) reject("it does not start with a header");
    if (length > rest.size()) reject("it ends within its header");
    if (length > max_header_bytes) reject("its header is larger than " + format_bytes(max_header_bytes));
    return rest.substr(0, length);
  }

  std::vector<Entry> read_entries(const Json& header) const {
    std::vector<Entry> entries;
    for (const auto& item : header.items()) {
      if (item.key() != "__metadata__") entries.push_back(read_entry(item.key(), item.value()));
    }
    return entries;
  }

  Entry read_entry(const std::string& name, const Json& fields) const {
    const auto field = [&](const char* key) { return fields.contains(key) ? fields.at(key) : Json(); };
    const Json dtype = field("dtype");
    const Json shape = field("shape");
    const Json offsets = field("data_offsets");
    if (!dtype.is_string() || !is_list_of_counts(shape) || !is_list_of_counts(offsets) || offsets.size() != 2) {
      reject(quote(name) + " lacks a proper dtype, shape or data_offsets");
    }
    const Entry entry{.name = name,
                      .stored = find_stored_type(dtype.get<std::string>()),
                      .shape = read_shape(name, shape),
                      .begin = offsets[0].get<uint64_t>(),
                      .end = offsets[1].get<uint64_t>()};
    if (entry.stored == nullptr) {
      fail(on_failure_, "{}: {} is of type {}, which lockstep cannot read.\n  Save it as F32, F16 or BF16.", name_,
           quote(name), quote(dtype.get<std::string>()));
    }
    const uint64_t bytes = static_cast<uint64_t>(element_count(entry.shape)) * entry.stored->size;
    if (entry.end < entry.begin || entry.end - entry.begin != bytes) {
      reject(fmt::format("{} needs {} bytes, but lies from {} to {}", quote(name), bytes, entry.begin, entry.end));
    }
    return entry;
  }

  Shape read_shape(const std::string& name, const Json& dimensions) const {
    Shape shape;
    uint64_t elements = 1;
    for (const Json& dimension : dimensions) {
      const uint64_t factor = std::max<uint64_t>(dimension.get<uint64_t>(), 1);
      if (factor > max_elements / elements) reject(quote(name) + " is too large for any memory");
      elements *= factor;
      shape.push_back(dimension.get<int64_t>());
    }
    return shape;
  }

  /// With no gap and no overlap, a header cannot ask for much more memory than the file's size.
  void check_coverage(std::vector<Entry> entries, uint64_t data_bytes) const {
    std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
    uint64_t covered = 0;
    for (const Entry& entry : entries) {
      if (entry.begin != covered) reject(quote(entry.name) + " does not start where the tensor before it ends");
      covered = entry.end;
    }
    if (covered != data_bytes) {
      reject(fmt::format("its tensors need {} bytes, but it holds {}{}", covered, data_bytes,
                         covered > data_bytes ? ", so it was cut short" : ""));
    }
  }

  std::string name_;
  ExitCode on_failure_;
  MappedFile file_;
};

/// A tensor as it goes into a file.
struct Outgoing {
  const HostTensor* tensor = nullptr;
  const StoredType* stored = nullptr;

  size_t size() const { return static_cast<size_t>(tensor->type.elements()) * stored->size; }

  /// `room` holds them if they had to be converted.
  std::span<const std::byte> bytes(std::vector<std::byte>& room) const {
    if (stored->size == size_of(tensor->type.dtype)) return tensor->bytes;
    room.resize(size());
    if (stored->dtype == DType::f64) {
      std::ranges::copy(tensor->values<float>(), reinterpret_cast<double*>(room.data()));
    } else {
      stored->narrow(tensor->bytes, room);
    }
    return room;
  }
};

/// Padded so that the data starts at a multiple of 8.
std::string header_for(std::span<const Outgoing> tensors, std::span<const Outgoing> data_order) {
  std::map<std::string_view, size_t> offsets;
  size_t offset = 0;
  for (const Outgoing& out : data_order) {
    const HostTensor* tensor = out.tensor;
    const bool is_new = offsets.emplace(tensor->name, offset).second;
    expect(is_new, "no two tensors share a name");
    expect(tensor->bytes.size() == tensor->type.bytes(), "a tensor's bytes match its shape");
    offset += out.size();
  }
  // Hugging Face's loaders ask for the first entry. The rest is added as text, since an object that keeps its order
  // would compare each new name with all before it.
  std::string text = R"({"__metadata__":{"format":"pt"})";
  for (const Outgoing& out : tensors) {
    const HostTensor& tensor = *out.tensor;
    const size_t begin = offsets.at(tensor.name);
    const Json entry = {{"dtype", std::string(out.stored->name)},
                        {"shape", tensor.type.shape},
                        {"data_offsets", {begin, begin + out.size()}}};
    text += fmt::format(",{}:{}", Json(tensor.name).dump(), entry.dump());
  }
  text += '}';
  text.resize(round_up<size_t>(text.size(), 8), ' ');
  return text;
}

/// The watchdog sees no progress within an fsync, so none may have much to flush, however large the model.
void write_durably(const File& out, std::span<const Outgoing> tensors) {
  constexpr size_t most_unflushed = 32 << 20;
  size_t written = 0;
  std::vector<std::byte> room;
  for (const Outgoing& tensor : tensors) {
    for (std::span<const std::byte> rest = tensor.bytes(room); !rest.empty();) {
      const size_t count = std::min(rest.size(), most_unflushed - (written % most_unflushed));
      out.write(rest.first(count));
      rest = rest.subspan(count);
      written += count;
      if (written % most_unflushed == 0) out.sync();
    }
  }
  out.sync();
}

}  // namespace

void write_safetensors(const std::filesystem::path& file, std::span<const HostTensor> tensors,
                       std::span<const std::string> dtypes) {
  std::vector<Outgoing> listed;
  for (const HostTensor& tensor : tensors) {
    const DType own = tensor.type.dtype;
    const StoredType* stored = find_stored_type(dtypes.empty() ? stored_name_of(own) : dtypes[listed.size()]);
    expect(stored != nullptr && (stored->dtype == own || (stored->dtype == DType::f64 && own == DType::f32)),
           "a tensor can be stored in the type that is asked for");
    listed.push_back({.tensor = &tensor, .stored = stored});
  }
  // The widest types come first, so that each tensor is aligned for readers that map the file.
  std::vector<Outgoing> data_order = listed;
  std::ranges::stable_sort(data_order, std::greater(), [](const Outgoing& out) { return out.stored->size; });

  const std::string header = header_for(listed, data_order);
  const uint64_t length = header.size();
  const File out(file, O_WRONLY | O_CREAT | O_TRUNC, ExitCode::storage);
  out.write(std::as_bytes(std::span(&length, 1)));
  out.write(header);
  write_durably(out, data_order);
}

std::vector<HostTensor> read_safetensors(const std::filesystem::path& file, ExitCode on_failure) {
  return Reader(file, on_failure).read();
}

}  // namespace lockstep
