#include <png.h>

#include <cstring>

#include "data/images/decoder.hpp"
#include "lockstep/core/error.hpp"

namespace lockstep {
namespace {

class PngDecoder : public ImageDecoder {
 public:
  explicit PngDecoder(std::string_view file) : unread_(file) {
    expect(reader_.png != nullptr && reader_.info != nullptr, "libpng starts");
    call([&] {
      png_set_read_fn(reader_.png, this, read);
      png_set_user_limits(reader_.png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // `Image` has the limits.
      png_read_info(reader_.png, reader_.info);
    });
  }

  ImageSize size() const override {
    return {.height = png_get_image_height(reader_.png, reader_.info),
            .width = png_get_image_width(reader_.png, reader_.info)};
  }

  bool gives_alpha() const override { return true; }
  bool is_16_bit() const override { return png_get_bit_depth(reader_.png, reader_.info) == 16; }
  int64_t densest_packing() const override { return densest_png_bits / png_get_bit_depth(reader_.png, reader_.info); }

  Orientation orientation() const override {
    png_uint_32 length = 0;
    png_bytep exif = nullptr;
    if (png_get_eXIf_1(reader_.png, reader_.info, &length, &exif) == 0) return {};
    return read_orientation({reinterpret_cast<const char*>(exif), length});
  }

  Patch decode(const Box& /*wanted*/) override {
    Patch patch(whole(size()));
    std::vector<png_bytep> rows(size().height);
    for (size_t row = 0; row < rows.size(); ++row) rows[row] = patch.pixels[row * size().width].data();
    call([&] {
      png_set_expand(reader_.png);
      png_set_strip_16(reader_.png);
      png_set_gray_to_rgb(reader_.png);
      png_set_filler(reader_.png, 0xFF, PNG_FILLER_AFTER);
      png_read_image(reader_.png, rows.data());
    });
    return patch;
  }

 private:
  struct Reader {
    explicit Reader(PngDecoder* owner)
        : png(png_create_read_struct(PNG_LIBPNG_VER_STRING, owner, fail, [](png_structp, png_const_charp) {})),
          info(png_create_info_struct(png)) {}
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }

    png_structp png;
    png_infop info;
  };

  /// A failure jumps out of `calls`, so nothing in it may have a destructor.
  template <typename Calls>
  void call(const Calls& calls) {
    if (setjmp(png_jmpbuf(reader_.png)) != 0) throw BadImage(problem_);
    calls();
  }

  [[noreturn]] static void fail(png_structp png, png_const_charp cause) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->problem_ = fmt::format("cannot be decoded ({})", cause);
    png_longjmp(png, 1);
  }

  static void read(png_structp png, png_bytep into, size_t count) {
    auto& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    if (count > self.unread_.size()) {
      self.problem_ = "is cut short";
      png_longjmp(png, 1);
    }
    std::memcpy(into, self.unread_.data(), count);
    self.unread_.remove_prefix(count);
  }

  std::string_view unread_;
  std::string problem_;
  Reader reader_{this};
};

}  // namespace

std::unique_ptr<ImageDecoder> open_png(std::string_view file) { return std::make_unique<PngDecoder>(file); }

}  // namespace lockstep
