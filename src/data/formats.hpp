#pragma once

// To add a format, write a function that returns its `Format`, and give it a row here.

#include <array>

#include "lockstep/data/format.hpp"

namespace lockstep {

Format idx_format();
Format npy_format();
Format cifar_format();
Format images_format();
Format edges_format();
Format csv_format();
Format chat_format();
Format text_format();
Format tokens_format();
Format synthetic_format();
Format api_format();

/// `init` asks them in this order, and text takes any file.
inline constexpr std::array format_table{idx_format,    npy_format,       cifar_format, images_format,
                                         chat_format,   edges_format,     csv_format,   text_format,
                                         tokens_format, synthetic_format, api_format};

/// A `Format::keys_for` for formats whose files hold their own labels, and are named by one key.
Json keys_with_path(const NewSource& given, const char* key);
Json keys_with_path(const NewSource& given);

/// For a `Format::recognises` that knows the file, but cannot start from it.
[[noreturn]] void refuse_to_init(const OutlineRequest& request, std::string_view advice);

}  // namespace lockstep
