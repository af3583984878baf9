#include <algorithm>
#include <limits>
#include <numeric>

#include "aten/shapes/common.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/ops/indexing.hpp"
#include "lockstep/ops/shapes.hpp"
#include "lockstep/ops/split.hpp"

namespace lockstep::aten {
namespace {

Results reshaped(Call& c) {
  for (const char* name : {"size", "shape", "sizes", "stride", "other", "dim", "start_dim", "end_dim"}) c.ignore(name);
  if (c.meta("self").dtype != c.result_meta().dtype) refuse("cannot read a tensor's bits as another dtype");
  return as_result(c, c.tensor());
}

/// One tensor, or a list.
std::vector<Tensor> self_or_list(Call& c) { return c.has("self") ? std::vector{c.tensor()} : c.tensors("tensors"); }

Results each_reshaped(Call& c) {
  std::vector<Tensor> results;
  for (const Tensor x : self_or_list(c)) results.push_back(as_result(c, x, results.size()));
  return results;
}

Results each_expanded(Call& c) {
  for (const char* name : {"size", "implicit", "other"}) c.ignore(name);
  std::vector<Tensor> results;
  for (const Tensor x : self_or_list(c)) {
    const Shape shape = c.result_shape(results.size());
    results.push_back(element_count(shape) == x.numel() ? reshape(x, shape) : expand(x, shape));
  }
  return results;
}

Results meshgrid(Call& c) {
  const std::vector<Tensor> lines = c.tensors("tensors");
  const bool swaps_first_two = c.text("indexing", "ij") == "xy" && lines.size() > 1;
  std::vector<Tensor> grids;
  for (const Tensor line : lines) {
    Shape along(lines.size(), 1);
    along[swaps_first_two && grids.size() < 2 ? 1 - grids.size() : grids.size()] = line.numel();
    grids.push_back(expand(reshape(line, along), c.result_shape(grids.size())));
  }
  return grids;
}

Tensor swapped(Call& c, int dim0, int dim1) { return as_result(c, transpose(with_an_axis(c.tensor()), dim0, dim1)); }

Results reversed_axes(Call& c) {
  std::vector<int> order(c.tensor().dim());
  std::iota(order.rbegin(), order.rend(), 0);
  return permute(c.tensor(), order);
}

Results moved_axes(Call& c) {
  return as_result(c, movedim(with_an_axis(c.tensor()), c.dims("source"), c.dims("destination")));
}

Results sliced(Call& c) {
  return slice(c.tensor(), c.dim("dim", 0), c.integer("start", 0),
               c.integer("end", std::numeric_limits<int64_t>::max()), c.integer("step", 1));
}

Results narrowed(Call& c) { return narrow(c.tensor(), c.dim(), c.integer("start"), c.integer("length")); }

Results selected(Call& c) {
  const Tensor x = c.tensor();
  if (!c.is_tensor("index")) return select(x, c.dim(), c.integer("index"));
  return index_select(x, c.dim(), wrap_index(c.tensor("index"), x.size(c.dim())));
}

/// One after another, of the sizes that the archive has.
std::vector<Tensor> pieces(Call& c, int dim, bool are_one_thick = false) {
  for (const char* name : {"split_size", "split_sizes", "chunks", "sections"}) c.ignore(name);
  const Tensor x = c.tensor();
  std::vector<int64_t> sizes(c.result_count(), 1);
  for (size_t part = 0; part < sizes.size() && !are_one_thick; ++part)
    sizes[part] = c.result_shape(part).at(x.axis(dim));

  // A few stay slices, in which the simplifier looks for attention's query, key and value.
  constexpr size_t most_slices = 4;
  std::vector<Tensor> parts = sizes.size() > most_slices ? split(x, dim, sizes) : std::vector<Tensor>();
  for (int64_t start = 0; parts.size() < sizes.size(); start += parts.back().size(dim)) {
    parts.push_back(narrow(x, dim, start, sizes[parts.size()]));
  }
  for (size_t part = 0; part < parts.size(); ++part) parts[part] = as_result(c, parts[part], part);
  return parts;
}

/// As `tensor_split`, whose pieces may overlap.
Results cut_at_indices(Call& c, int dim) {
  if (!c.has("indices")) return pieces(c, dim);
  std::vector<int64_t> ends = c.integers("indices");
  ends.push_back(c.tensor().size(dim));
  std::vector<Tensor> parts;
  parts.reserve(ends.size());
  for (const int64_t end : ends)
    parts.push_back(slice(c.tensor(), dim, parts.empty() ? 0 : ends[parts.size() - 1], end));
  return parts;
}

Results diagonal_view(Call& c) {
  const bool is_linalg = c.has("A");
  return diagonal(c.tensor(is_linalg ? "A" : "self"), c.integer("offset", 0), c.dim("dim1", is_linalg ? -2 : 0),
                  c.dim("dim2", is_linalg ? -1 : 1));
}

Results windows(Call& c) {
  return as_result(c, unfold(with_an_axis(c.tensor()), c.dim("dimension"), c.integer("size"), c.integer("step")));
}

Results as_strided(Call& c) {
  const Tensor x = c.tensor();
  const pt2::TensorMeta& meta = c.meta("self");
  int64_t dense_stride = 1;
  for (int dim = x.dim(); dim-- > 0; dense_stride *= x.size(dim)) {
    if (x.size(dim) > 1 && meta.strides.at(dim).at(c.batch()) != dense_stride) {
      refuse("is supported only on a contiguous tensor\n  Use unfold, or slices.");
    }
  }
  const Shape sizes = c.integers("size");
  const Shape strides = c.integers("stride");
  const int64_t own_offset = meta.storage_offset.at(c.batch());
  const int64_t offset = c.integer("storage_offset", own_offset);
  const auto check_within = [&](int64_t position) {
    if (position < 0 || position >= x.numel()) refuse("reads memory outside its tensor\n  Use unfold, or slices.");
  };
  int64_t last = offset < own_offset || own_offset < 0 ? -1 : offset - own_offset;
  check_within(last);
  Tensor positions = ops::full(c.graph(), {}, static_cast<double>(last), DType::i32);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    last += element_count({std::max<int64_t>(sizes[axis], 1) - 1, strides.at(axis)});
    check_within(last);
    positions =
        unsqueeze(positions, -1) + (ops::arange(c.graph(), sizes[axis]) * (sizes[axis] > 1 ? strides[axis] : 0));
  }
  return index_select(reshape(x, {-1}), 0, positions);
}

}  // namespace

Family view_rows() {
  using enum Aliasing;
  return {"Views",
          {
              {"view view_as _unsafe_view _reshape_alias unflatten squeeze unsqueeze alias", reshaped, view},
              {"reshape reshape_as flatten ravel", reshaped, view_if_possible},
              {"atleast_1d atleast_2d atleast_3d", each_reshaped, view},
              {"expand expand_as broadcast_to broadcast_tensors", each_expanded, view},
              {"meshgrid", meshgrid, view},
              {"permute", [](Call& c) { return permute(c.tensor(), c.dims("dims")); }, view},
              {"transpose swapdims", [](Call& c) { return swapped(c, c.dim("dim0"), c.dim("dim1")); }, view},
              {"swapaxes", [](Call& c) { return swapped(c, c.dim("axis0"), c.dim("axis1")); }, view},
              {"mT mH adjoint", [](Call& c) { return swapped(c, c.tensor().dim() == 0 ? 0 : -2, -1); }, view},
              {"t numpy_T matrix_H", reversed_axes, view},
              {"movedim moveaxis", moved_axes, view},
              {"slice", sliced, view},
              {"narrow", narrowed, view},
              {"narrow_copy", narrowed},
              {"select", selected, view},
              {"split split_with_sizes chunk unsafe_split unsafe_split_with_sizes unsafe_chunk",
               [](Call& c) { return pieces(c, c.dim("dim", 0)); }, view},
              {"unbind", [](Call& c) { return pieces(c, c.dim("dim", 0), true); }, view},
              {"tensor_split", [](Call& c) { return cut_at_indices(c, c.dim("dim", 0)); }, view},
              {"vsplit", [](Call& c) { return cut_at_indices(c, 0); }, view},
              {"hsplit", [](Call& c) { return cut_at_indices(c, c.tensor().dim() == 1 ? 0 : 1); }, view},
              {"dsplit", [](Call& c) { return cut_at_indices(c, 2); }, view},
              {"diagonal linalg_diagonal", diagonal_view, view},
              {"unfold", windows, view},
              {"as_strided", as_strided, view},
              {"detach data", [](Call& c) { return detach(c.tensor()); }, view},
          }};
}

}  // namespace lockstep::aten
