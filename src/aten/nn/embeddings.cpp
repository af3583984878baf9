#include "aten/table.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/ops/embedding.hpp"
#include "lockstep/ops/nn/embedding_bag.hpp"

namespace lockstep::aten {
namespace {

/// What both kinds of embedding are given.
struct Lookup {
  explicit Lookup(Call& c) : ids(cast(c.tensor("indices"), DType::i32)), table(c.tensor("weight")) {
    if (table.dim() != 2 || table.dtype() != DType::f32 || table.size(0) == 0) {
      refuse("needs a matrix of floats, but gets {}", to_string(table.type()));
    }
    if (c.flag("scale_grad_by_freq", false)) {
      refuse("has scale_grad_by_freq, which depends on how the batch is split\n  Turn it off.");
    }
    // It is only how PyTorch stores the gradient.
    c.ignore("sparse");
  }

  Tensor ids;
  Tensor table;
};

Results embedding_row(Call& c) {
  const auto [ids, table] = Lookup(c);
  const int64_t padding_idx = c.integer("padding_idx", -1);
  const Tensor rows = call(ops::Embedding(), {ids, table});
  if (padding_idx < 0) return rows;
  const Tensor is_padding = unsqueeze(ids, -1) == padding_idx;
  return where(is_padding, detach(rows), rows);
}

Results embedding_bag_row(Call& c) {
  const auto [ids, table] = Lookup(c);
  const int64_t mode = c.integer("mode", 0);
  if (mode < 0 || mode > 2) refuse("has no mode {}", mode);
  const Tensor offsets = cast(c.tensor("offsets"), DType::i32);
  ops::Bags bags{.mode = static_cast<ops::Bags::Mode>(mode),
                 .offsets = offsets,
                 .count = offsets.numel() - (c.flag("include_last_offset", false) ? 1 : 0),
                 .per_sample_weights = c.optional_tensor("per_sample_weights")};
  if (c.has("padding_idx")) {
    const int64_t index = c.integer("padding_idx");
    bags.padding_idx = index < 0 ? index + table.size(0) : index;
  }
  return embedding_bag(ids, table, bags);
}

}  // namespace

Family embedding_rows() { return {"Embeddings", {{"embedding", embedding_row}, {"embedding_bag", embedding_bag_row}}}; }

}  // namespace lockstep::aten
