#include "lockstep/core/lazy_tensor.hpp"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <memory>
#include <utility>

#include "lockstep/core/error.hpp"
#include "lockstep/core/finite.hpp"
#include "lockstep/core/float16.hpp"
#include "lockstep/core/hash.hpp"

namespace lockstep {
namespace {

using Reader = LazyTensor::Reader;

Reader reader_of(std::vector<std::byte> bytes) {
  return [held = std::make_shared<const std::vector<std::byte>>(std::move(bytes))](size_t offset,
                                                                                   std::span<std::byte> into) {
    std::ranges::copy(std::span(*held).subspan(offset, into.size()), into.begin());
  };
}

std::function<Reader()> source_of(std::vector<std::byte> bytes) {
  return [read = reader_of(std::move(bytes))] { return read; };
}

std::vector<std::byte> all_bytes_of(const LazyTensor& tensor) {
  expect(tensor.open != nullptr, "a tensor is read where its values are");
  std::vector<std::byte> bytes(tensor.bytes());
  if (!bytes.empty()) tensor.open()(0, bytes);
  return bytes;
}

template <typename From, auto convert>
Reader converting(Reader read) {
  return [read = std::move(read)](size_t offset, std::span<std::byte> into) {
    using To = decltype(convert(From()));
    const std::span results(reinterpret_cast<To*>(into.data()), into.size() / sizeof(To));
    std::vector<From> piece;
    for (size_t done = 0; done < results.size(); done += piece.size()) {
      piece.resize(std::min(results.size() - done, LazyTensor::piece_bytes / sizeof(float)));
      read(((offset / sizeof(To)) + done) * sizeof(From), std::as_writable_bytes(std::span(piece)));
      std::ranges::transform(piece, results.subspan(done).begin(), [](From value) { return convert(value); });
    }
  };
}

Reader in_precision(Reader read, Precision from, Precision to) {
  if (from == Precision::bf16) read = converting<Bf16, to_float>(std::move(read));
  if (from == Precision::fp16) read = converting<uint16_t, from_f16>(std::move(read));
  if (to == Precision::bf16) return converting<float, to_bf16>(std::move(read));
  if (to == Precision::fp16) return converting<float, to_f16>(std::move(read));
  return read;
}

bool halves_are_finite(std::span<const uint16_t> values, Precision precision) {
  const uint16_t exponent = precision == Precision::bf16 ? 0x7F80 : 0x7C00;
  uint16_t largest = 0;
  for (const uint16_t bits : values) largest = std::max<uint16_t>(largest, bits & exponent);
  return largest != exponent;
}

}  // namespace

LazyTensor::LazyTensor(std::string its_name, TensorType its_type, Precision its_precision,
                       std::function<Reader()> source)
    : name(std::move(its_name)), type(std::move(its_type)), precision(its_precision), open(std::move(source)) {}

LazyTensor::LazyTensor(HostTensor tensor) : name(std::move(tensor.name)), type(std::move(tensor.type)) {
  expect(tensor.bytes.size() == type.bytes(), "a tensor's bytes match its shape");
  open = source_of(std::move(tensor.bytes));
}

LazyTensor LazyTensor::computed(std::string name, TensorType type, std::function<HostTensor()> compute) {
  const size_t size = type.bytes();
  return {std::move(name), std::move(type), Precision::fp32, [size, compute = std::move(compute)] {
            std::vector<std::byte> bytes = compute().bytes;
            expect(bytes.size() == size, "a computed tensor has the type that was declared");
            return reader_of(std::move(bytes));
          }};
}

LazyTensor LazyTensor::in(Precision other) const {
  if (other == precision || type.dtype != DType::f32) return *this;
  return {name, type, other, [source = open, from = precision, other] { return in_precision(source(), from, other); }};
}

LazyTensor LazyTensor::in_memory() const {
  LazyTensor copy = *this;
  copy.open = source_of(all_bytes_of(*this));
  return copy;
}

void LazyTensor::for_each_piece(const std::function<void(std::span<const std::byte>)>& visit) const {
  expect(open != nullptr, "a tensor is read where its values are");
  const Reader read = open();
  std::vector<std::byte> piece;
  for (size_t offset = 0, size = bytes(); offset < size; offset += piece.size()) {
    piece.resize(std::min(size - offset, piece_bytes));
    read(offset, piece);
    visit(piece);
  }
}

HostTensor LazyTensor::load() const { return {.name = name, .type = type, .bytes = all_bytes_of(in(Precision::fp32))}; }

uint64_t LazyTensor::hash() const {
  Hasher hasher;
  for_each_piece([&](std::span<const std::byte> piece) { hasher.add(piece); });
  return hasher.hash();
}

bool LazyTensor::is_finite() const {
  if (type.dtype != DType::f32) return true;
  bool finite = true;
  for_each_piece([&](std::span<const std::byte> piece) {
    if (precision == Precision::fp32) {
      finite = finite && all_finite({reinterpret_cast<const float*>(piece.data()), piece.size() / sizeof(float)});
    } else {
      finite =
          finite && halves_are_finite({reinterpret_cast<const uint16_t*>(piece.data()), piece.size() / 2}, precision);
    }
  });
  return finite;
}

bool LazyTensor::has_values_of(const LazyTensor& other) const {
  const Precision common = precision == other.precision ? precision : Precision::fp32;
  return type == other.type && in(common).hash() == other.in(common).hash();
}

StateDict::StateDict(std::vector<HostTensor> tensors)
    : vector(std::make_move_iterator(tensors.begin()), std::make_move_iterator(tensors.end())) {}

const LazyTensor* StateDict::find(std::string_view name) const {
  const auto found = std::ranges::find(*this, name, &LazyTensor::name);
  return found != end() ? &*found : nullptr;
}

std::vector<HostTensor> StateDict::load() const {
  std::vector<HostTensor> tensors;
  tensors.reserve(size());
  for (const LazyTensor& tensor : *this) tensors.push_back(tensor.load());
  return tensors;
}

}  // namespace lockstep
