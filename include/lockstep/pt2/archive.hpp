#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/core/host_tensor.hpp"
#include "lockstep/io/file_content.hpp"
#include "lockstep/pt2/program.hpp"

namespace lockstep::pt2 {

/// A parameter, buffer or constant, as it lies in an archive. The reader has checked that it fits its storage.
struct StoredTensor {
  ScalarType dtype = ScalarType::f32;
  Shape shape;
  Shape strides;
  int64_t offset = 0;
  bool requires_grad = false;
  std::string storage;  ///< The member that holds it.

  /// Tied weights are the same elements under two names. An empty tensor is tied to none.
  bool is_tied_to(const StoredTensor& other) const;
  /// Whether the two may have elements in common.
  bool overlaps(const StoredTensor& other) const;
};

/// What `torch.export.save` writes. Nothing in it is executed, and its pickles are never opened.
/// Copies are cheap, and any thread may use one.
class Archive {
 public:
  /// Refuses, with the fix, what is no such archive or is damaged, a decomposed graph, a fixed batch, and
  /// tensors that are pickled or have no values.
  explicit Archive(FileContent file);

  const FileContent& file() const { return file_; }
  const Program& program() const { return *program_; }

  /// All that it stores, by `Input::name`. Each input of `program()` that is not the user's has one, of its shape and
  /// dtype.
  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }
  /// Row-major, in its `graph_dtype`. Refuses an integer beyond 32 bits.
  HostTensor read(const std::string& name) const;
  /// Row-major, in its own dtype.
  std::vector<std::byte> read_bytes(const std::string& name) const;

  /// One of `save`'s `extra_files`.
  std::optional<FileContent> extra(std::string_view name) const;

 private:
  class Members;

  FileContent file_;
  std::shared_ptr<Members> members_;
  std::shared_ptr<const Program> program_;
  std::map<std::string, StoredTensor> tensors_;
};

/// Reads the JSON of one program, as an archive has it in `models/model.json`. Messages begin with `origin`.
Program parse_program(std::string_view json, const std::string& origin);

}  // namespace lockstep::pt2
