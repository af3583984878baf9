// A safetensors file is the length of a header in 8 bytes, that header in JSON, and then the tensors without gaps.

#include "lockstep/checkpoint/safetensors.hpp"

#include <fcntl.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <utility>

#include "checkpoint/weights/stored_types.hpp"
#include "lockstep/core/files.hpp"
#include "lockstep/core/json.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

constexpr size_t max_header_bytes = 4 << 20;  // Some 40,000 tensors.
constexpr const char* note_key = "lockstep";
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

LazyTensor::Reader reader_at(std::shared_ptr<const File> file, size_t start, const StoredType& stored) {
  return [file = std::move(file), start, &stored](size_t offset, std::span<std::byte> into) {
    if (stored.widen == nullptr) return file->read_at(start + offset, into);
    const size_t size = size_of(stored.dtype);
    std::vector<std::byte> narrow(into.size() / size * stored.size);
    file->read_at(start + (offset / size * stored.size), narrow);
    stored.widen(narrow, into);
  };
}

class HeaderReader {
 public:
  HeaderReader(const std::filesystem::path& file, ExitCode on_failure)
      : name_(file.string()),
        on_failure_(on_failure),
        file_(std::make_shared<const File>(file, O_RDONLY, on_failure)),
        size_(file_->size()),
        start_(text_at(0, std::min<size_t>(size_, 64))) {}

  StateDict read(std::string* note) const {
    const std::string text = header_text();
    const Json header = parse_json(text, "the header of " + name_, on_failure_);
    const std::vector<Entry> entries = read_entries(header);
    const size_t data_start = sizeof(uint64_t) + text.size();
    check_coverage(entries, size_ - data_start);
    if (const Json metadata = header.value("__metadata__", Json()); note != nullptr && metadata.contains(note_key)) {
      if (metadata.at(note_key).is_string()) *note = metadata.at(note_key).get<std::string>();
    }

    StateDict tensors;
    for (const Entry& entry : entries) {
      const StoredType& stored = *entry.stored;
      tensors.emplace_back(entry.name, TensorType{.shape = entry.shape, .dtype = stored.dtype}, stored.precision,
                           [read = reader_at(file_, data_start + entry.begin, stored)] { return read; });
    }
    return tensors;
  }

 private:
  std::string text_at(size_t offset, size_t length) const {
    std::string text(length, '\0');
    file_->read_at(offset, std::as_writable_bytes(std::span(text)));
    return text;
  }

  [[noreturn]] void reject(const std::string& problem) const {
    fail(on_failure_, "{} is not a valid safetensors file: {}.{}", name_, problem, advice_for(start_));
  }

  std::string header_text() const {
    uint64_t length = 0;
    if (size_ <= sizeof length) reject("it has only " + count_of(std::ssize(start_), "byte"));
    std::memcpy(&length, start_.data(), sizeof length);
    if (start_[sizeof length] != '{') reject("it does not start with a header");
    if (length > size_ - sizeof length) reject("it ends within its header");
    if (length > max_header_bytes) reject("its header is larger than " + format_bytes(max_header_bytes));
    return text_at(sizeof length, length);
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
  std::shared_ptr<const File> file_;
  size_t size_;
  std::string start_;  ///< The first few bytes.
};

/// A tensor as it goes into a file.
struct Outgoing {
  const LazyTensor* tensor = nullptr;
  const StoredType* stored = nullptr;

  size_t size() const { return static_cast<size_t>(tensor->type.elements()) * stored->size; }

  void for_each_piece(const std::function<void(std::span<const std::byte>)>& write) const {
    const size_t own_size = size_of(tensor->type.dtype);
    std::vector<std::byte> room;
    tensor->in(stored->precision).for_each_piece([&](std::span<const std::byte> piece) {
      if (stored->dtype == tensor->type.dtype && stored->narrow == nullptr) return write(piece);
      const size_t count = piece.size() / own_size;
      room.resize(count * stored->size);
      if (stored->dtype == DType::f64) {
        std::copy_n(reinterpret_cast<const float*>(piece.data()), count, reinterpret_cast<double*>(room.data()));
      } else {
        stored->narrow(piece, room);
      }
      write(room);
    });
  }
};

/// Padded so that the data starts at a multiple of 8.
std::string header_for(std::span<const Outgoing> tensors, std::span<const Outgoing> data_order,
                       const std::string& note) {
  std::map<std::string_view, size_t> offsets;
  size_t offset = 0;
  for (const Outgoing& out : data_order) {
    const bool is_new = offsets.emplace(out.tensor->name, offset).second;
    expect(is_new, "no two tensors share a name");
    offset += out.size();
  }
  // Hugging Face's loaders ask for the first entry. The rest is added as text, since an object that keeps its order
  // would compare each new name with all before it.
  std::string text = R"({"__metadata__":{"format":"pt")";
  text += note.empty() ? "}" : fmt::format(R"(,"{}":{}}})", note_key, Json(note).dump());
  for (const Outgoing& out : tensors) {
    const LazyTensor& tensor = *out.tensor;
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
  size_t unflushed = 0;
  for (const Outgoing& tensor : tensors) {
    tensor.for_each_piece([&](std::span<const std::byte> piece) {
      out.write(piece);
      unflushed += piece.size();
      if (unflushed < most_unflushed) return;
      out.sync();
      unflushed = 0;
    });
  }
  out.sync();
}

}  // namespace

void write_safetensors(const std::filesystem::path& file, const StateDict& tensors, std::span<const std::string> dtypes,
                       const std::string& note) {
  std::vector<Outgoing> listed;
  for (const LazyTensor& tensor : tensors) {
    const DType own = tensor.type.dtype;
    const StoredType* stored =
        find_stored_type(dtypes.empty() ? stored_name_of(own, tensor.precision) : dtypes[listed.size()]);
    expect(stored != nullptr && (stored->dtype == own || (stored->dtype == DType::f64 && own == DType::f32)),
           "a tensor can be stored in the type that is asked for");
    listed.push_back({.tensor = &tensor, .stored = stored});
  }
  // The widest types come first, so that each tensor is aligned for readers that map the file.
  std::vector<Outgoing> data_order = listed;
  std::ranges::stable_sort(data_order, std::greater(), [](const Outgoing& out) { return out.stored->size; });

  const std::string header = header_for(listed, data_order, note);
  const uint64_t length = header.size();
  const File out(file, O_WRONLY | O_CREAT | O_TRUNC, ExitCode::storage);
  out.write(std::as_bytes(std::span(&length, 1)));
  out.write(header);
  write_durably(out, data_order);
}

StateDict open_safetensors(const std::filesystem::path& file, ExitCode on_failure, std::string* note) {
  return HeaderReader(file, on_failure).read(note);
}

std::vector<HostTensor> read_safetensors(const std::filesystem::path& file, ExitCode on_failure) {
  return open_safetensors(file, on_failure).load();
}

}  // namespace lockstep
