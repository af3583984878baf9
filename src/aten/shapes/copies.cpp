#include "aten/dtypes.hpp"
#include "aten/shapes/common.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/ops/math/reductions.hpp"
#include "lockstep/ops/math/sorting.hpp"
#include "lockstep/ops/shapes.hpp"

namespace lockstep::aten {
namespace {

Tensor in_result_dtype(Call& c, std::string_view name) {
  const pt2::ScalarType type = c.result_meta().dtype;
  return c.scalar_type(name) == type ? c.tensor(name) : converted_to(c.tensor(name), type);
}

Results converted(Call& c) {
  for (const char* name : {"non_blocking", "copy", "other"}) c.ignore(name);
  return in_result_dtype(c, "self");
}

Results copied_from_source(Call& c) {
  for (const char* name : {"self", "non_blocking"}) c.ignore(name);
  return expand(in_result_dtype(c, "src"), c.result_shape());
}

/// Each is first given its shape by `prepare`. One of shape [0] fits any other, as in PyTorch.
template <typename Prepare>
Tensor joined(Call& c, int dim, Prepare prepare) {
  std::vector<Tensor> parts;
  for (const Tensor part : c.tensors("tensors")) {
    if (part.numel() > 0) parts.push_back(prepare(cast(part, c.result_dtype())));
  }
  return cat(parts, dim);
}

Tensor as_rows(Tensor x) { return x.dim() < 2 ? reshape(x, {1, -1}) : x; }
Tensor as_columns(Tensor x) { return x.dim() < 2 ? reshape(x, {-1, 1}) : x; }
Tensor as_planes(Tensor x) { return x.dim() < 3 ? unsqueeze(as_rows(x), 2) : x; }

Results stacked(Call& c) {
  const int dim = c.dim("dim", 0);
  return joined(c, dim, [&](Tensor part) { return unsqueeze(part, dim); });
}

Results block_diagonal(Call& c) {
  const int64_t width = c.result_shape().at(1);
  std::vector<Tensor> bands;
  int64_t column = 0;
  for (const Tensor part : c.tensors("tensors")) {
    const Tensor block = as_rows(cast(part, c.result_dtype()));
    bands.push_back(pad(block, 1, column, width - column - block.size(1)));
    column += block.size(1);
  }
  return cat(bands, 0);
}

Results cartesian_product(Call& c) {
  const int64_t rows = c.result_shape().at(0);
  std::vector<Tensor> columns;
  int64_t outer = 1;
  for (const Tensor line : c.tensors("tensors")) {
    const int64_t lines = element_count({outer, line.numel()});
    if (lines == 0) refuse("gets an empty tensor");
    columns.push_back(repeat(repeat_interleave(line, rows / lines, 0), {outer}));
    outer = lines;
  }
  return as_result(c, stack(columns, 1));
}

Results tiled(Call& c) {
  std::vector<int64_t> repeats = c.integers("dims");
  while (std::ssize(repeats) < c.tensor().dim()) repeats.insert(repeats.begin(), 1);
  return repeat(c.tensor(), repeats);
}

Results interleaved(Call& c) {
  c.ignore("output_size");
  const Tensor given = c.has("self") ? c.tensor() : ops::arange(c.graph(), c.tensor("repeats").numel());
  const Tensor x = c.has("dim") ? with_an_axis(given) : reshape(given, {-1});
  const int dim = c.dim("dim", 0);
  if (!c.is_tensor("repeats")) return repeat_interleave(x, c.integer("repeats"), dim);
  const Tensor ends = cumsum(expand(c.tensor("repeats"), {x.size(dim)}), 0);
  return index_select(x, dim, searchsorted(ends, ops::arange(c.graph(), c.result_shape().at(x.axis(dim))), true));
}

Results summed_to_size(Call& c) {
  c.ignore("size");
  return sum_to_size(c.tensor(), c.result_shape());
}

Results flipped(Call& c) {
  Tensor x = with_an_axis(c.tensor());
  for (const int dim : c.dims("dims")) x = flip(x, dim);
  return as_result(c, x);
}

Results rolled(Call& c) {
  const std::vector<int64_t> shifts = c.integers("shifts");
  const std::vector<int> dims = c.dims("dims");
  if (dims.empty()) return as_result(c, roll(reshape(c.tensor(), {-1}), shifts.at(0), 0));
  Tensor x = with_an_axis(c.tensor());
  for (size_t i = 0; i < dims.size(); ++i) x = roll(x, shifts.at(i), dims[i]);
  return as_result(c, x);
}

Results rotated(Call& c) {
  const std::vector<int> dims = c.has("dims") ? c.dims("dims") : std::vector{0, 1};
  const Tensor x = c.tensor();
  const int64_t turns = ((c.integer("k", 1) % 4) + 4) % 4;
  if (turns % 2 == 1) return transpose(flip(x, dims.at(turns == 1 ? 1 : 0)), dims.at(0), dims.at(1));
  return turns == 0 ? x : flip(flip(x, dims.at(0)), dims.at(1));
}

Results diag(Call& c) {
  const int64_t offset = c.integer("diagonal", 0);
  if (c.tensor().dim() == 1) return diag_embed(c.tensor(), offset, 0, 1);
  return diagonal(c.tensor(), offset, 0, 1);
}

Results embedded_as_diagonal(Call& c) {
  return diag_embed(c.tensor(), c.integer("offset", 0), c.dim("dim1", -2), c.dim("dim2", -1));
}

}  // namespace

Family copy_rows() {
  return {"Copies and casts",
          {
              {"to type_as contiguous lift_fresh positive real conj resolve_conj resolve_neg", converted,
               Aliasing::self_if_unchanged},
              {"clone _to_copy lift_fresh_copy conj_physical", converted},
              {"copy", copied_from_source},
              {"cat concat concatenate", [](Call& c) { return joined(c, c.dim("dim", 0), with_an_axis); }},
              {"stack", stacked},
              {"vstack row_stack", [](Call& c) { return joined(c, 0, as_rows); }},
              {"hstack", [](Call& c) { return joined(c, c.result_shape().size() == 1 ? 0 : 1, with_an_axis); }},
              {"dstack", [](Call& c) { return joined(c, 2, as_planes); }},
              {"column_stack", [](Call& c) { return joined(c, 1, as_columns); }},
              {"block_diag", block_diagonal},
              {"cartesian_prod", cartesian_product},
              {"repeat", [](Call& c) { return repeat(c.tensor(), c.integers("repeats")); }},
              {"tile", tiled},
              {"repeat_interleave", interleaved},
              {"sum_to_size", summed_to_size, Aliasing::self_if_unchanged},
              {"flip", flipped},
              {"flipud", [](Call& c) { return flip(c.tensor(), 0); }},
              {"fliplr", [](Call& c) { return flip(c.tensor(), 1); }},
              {"roll", rolled},
              {"rot90", rotated},
              {"tril", [](Call& c) { return tril(c.tensor(), c.integer("diagonal", 0)); }},
              {"triu", [](Call& c) { return triu(c.tensor(), c.integer("diagonal", 0)); }},
              {"diag", diag},
              {"diag_embed", embedded_as_diagonal},
              {"diagflat", [](Call& c) { return diag_embed(reshape(c.tensor(), {-1}), c.integer("offset", 0), 0, 1); }},
          }};
}

}  // namespace lockstep::aten
