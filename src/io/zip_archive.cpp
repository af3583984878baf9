#include "lockstep/io/zip_archive.hpp"

#include <zip.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "lockstep/core/error.hpp"
#include "lockstep/io/inflate.hpp"

namespace lockstep {

/// libzip on a file's bytes. It does not tell where a member lies, so this watches where it reads.
class ZipArchive::Reader {
 public:
  explicit Reader(FileContent file) : file_(std::move(file)) {
    std::unique_ptr<zip_source_t, Close> source(zip_source_function_create(&serve, this, nullptr));
    if (source) archive_.reset(zip_open_from_source(source.get(), ZIP_RDONLY, nullptr));
    if (!archive_) refuse_damaged();
    static_cast<void>(source.release());  // NOLINT(bugprone-unused-return-value): the archive owns it now.
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  const FileContent& file() const { return file_; }
  size_t size() const { return zip_get_num_entries(archive_.get(), 0); }

  zip_stat_t entry(size_t index) const {
    zip_stat_t entry;
    if (zip_stat_index(archive_.get(), index, ZIP_FL_ENC_RAW, &entry) != 0) refuse_damaged();
    return entry;
  }

  std::span<const std::byte> packed_bytes(const zip_stat_t& entry) {
    const std::unique_ptr<zip_file_t, Close> member(zip_fopen_index(archive_.get(), entry.index, ZIP_FL_COMPRESSED));
    if (!member) refuse_damaged();
    if (entry.comp_size == 0) return {};
    char first = 0;
    if (zip_fread(member.get(), &first, 1) != 1 || entry.comp_size > file_.bytes().size() - last_read_) {
      refuse_damaged();
    }
    return file_.bytes().subspan(last_read_, entry.comp_size);
  }

 private:
  struct Close {
    void operator()(zip_source_t* source) const { zip_source_free(source); }
    void operator()(zip_file_t* member) const { zip_fclose(member); }
    void operator()(zip_t* archive) const { zip_discard(archive); }
  };

  [[noreturn]] void refuse_damaged() const {
    refuse("{} is cut short or damaged: its zip directory does not fit it. Write or download it again.", file_.name());
  }

  static zip_int64_t serve(void* reader, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    Reader& self = *static_cast<Reader*>(reader);
    const std::span<const std::byte> bytes = self.file_.bytes();
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_STAT: {
        auto& status = *static_cast<zip_stat_t*>(data);
        zip_stat_init(&status);
        status.size = bytes.size();
        status.valid = ZIP_STAT_SIZE;
        return sizeof(status);
      }
      case ZIP_SOURCE_OPEN: self.position_ = 0; return 0;
      case ZIP_SOURCE_READ: {
        const size_t count = std::min<size_t>(length, bytes.size() - self.position_);
        self.last_read_ = std::exchange(self.position_, self.position_ + count);
        std::memcpy(data, bytes.data() + self.last_read_, count);
        return static_cast<zip_int64_t>(count);
      }
      case ZIP_SOURCE_SEEK: {
        const zip_int64_t target = zip_source_seek_compute_offset(self.position_, bytes.size(), data, length, nullptr);
        if (target < 0) return -1;
        self.position_ = target;
        return 0;
      }
      case ZIP_SOURCE_TELL: return static_cast<zip_int64_t>(self.position_);
      case ZIP_SOURCE_ERROR: {
        const zip_error_t error{.zip_err = ZIP_ER_SEEK};  // Nothing else can fail.
        return zip_error_to_data(&error, data, length);
      }
      case ZIP_SOURCE_CLOSE:
      case ZIP_SOURCE_FREE: return 0;
      default: return -1;
    }
  }

  FileContent file_;
  size_t position_ = 0;
  size_t last_read_ = 0;
  std::unique_ptr<zip_t, Close> archive_;
};

bool is_zip(const FileContent& file) {
  return as_text(file.bytes()).starts_with("PK\x03\x04") || as_text(file.bytes()).starts_with("PK\x05\x06");
}

ZipArchive::ZipArchive(FileContent file) : reader_(std::make_unique<Reader>(std::move(file))) {
  for (size_t index = 0; index < reader_->size(); ++index) names_.emplace_back(reader_->entry(index).name);
}

ZipArchive::~ZipArchive() = default;

FileContent ZipArchive::read(size_t index, const std::string& name) {
  const zip_stat_t entry = reader_->entry(index);
  const bool is_stored = entry.comp_method == ZIP_CM_STORE;
  if (entry.encryption_method != ZIP_EM_NONE || (!is_stored && entry.comp_method != ZIP_CM_DEFLATE)) {
    refuse("{} is encrypted, or packed in a way that NumPy and PyTorch do not use.\n  Save it again with one of them.",
           name);
  }
  const std::span<const std::byte> packed = reader_->packed_bytes(entry);
  if (!is_stored) check_unpacked_size(entry.size, packed.size(), name);
  FileContent content = is_stored ? reader_->file().part(name, packed) : reader_->file().inflated_part(name, packed);

  // A large stored member is mapped and not read through, like a .npy file, which has no checksum at all.
  const size_t size = content.bytes().size();
  const bool is_checked = !is_stored || size <= most_bytes_hashed;
  if (size != entry.size ||
      (is_checked && crc32_z(0, reinterpret_cast<const Bytef*>(content.bytes().data()), size) != entry.crc)) {
    refuse("{} is damaged: it does not have the checksum that its archive gives. Write or download it again.", name);
  }
  return content;
}

}  // namespace lockstep
