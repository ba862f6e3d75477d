#pragma once

// Short vectors that move through memory in as few accesses as their size allows.

#include "common/numeric.cuh"

namespace shapejit::device {

/// N elements, N a power of two. They are kept in whole words, so that small types stay packed in
/// registers. In memory a vector is aligned to its size, or to 16 bytes if it is larger.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector {
  using Word = Conditional<(sizeof(T) >= 4), T, Unsigned<lesser<int>(sizeof(T) * N, 4)>>;
  static constexpr int per_word = sizeof(Word) / sizeof(T);
  static constexpr int word_count = N / per_word;

  Word words[word_count];

  /// Element `index`, as the type that arithmetic runs in.
  SHAPEJIT_DEVICE Compute<T> operator[](int index) const {
    if constexpr (sizeof(T) >= 4) {
      return words[index];
    } else if constexpr (is_half<T>) {
      return from_pair<T>(words[index / per_word], index % per_word);
    } else {
      return static_cast<T>(words[index / per_word] >> 8 * sizeof(T) * (index % per_word));
    }
  }

  /// Element `index` as it is stored.
  SHAPEJIT_DEVICE T raw(int index) const {
    if constexpr (is_half<T>) {
      return T{static_cast<u16>(words[index / per_word] >> 16 * (index % per_word))};
    } else {
      return static_cast<T>((*this)[index]);
    }
  }

  /// The vector of `element(0)` to `element(N - 1)`, each converted to T.
  template <class Element>
  static SHAPEJIT_DEVICE Vector of(const Element& element) {
    Vector vector;
#pragma unroll
    for (int word = 0; word < word_count; ++word) {
      if constexpr (sizeof(T) >= 4) {
        vector.words[word] = convert<T>(element(word));
      } else if constexpr (is_half<T> && N > 1 && !is_same<decltype(element(0)), T>) {
        vector.words[word] = to_pair<T>(element(2 * word), element(2 * word + 1));
      } else {
        u32 bits = 0;
#pragma unroll
        for (int part = 0; part < per_word; ++part) {
          const T value = convert<T>(element(word * per_word + part));
          bits |= u32{bit_cast<Unsigned<sizeof(T)>>(value)} << 8 * sizeof(T) * part;
        }
        vector.words[word] = bits;
      }
    }
    return vector;
  }

  static SHAPEJIT_DEVICE Vector filled(T value) {
    return of([&](int) { return value; });
  }
};

/// Reads a vector from global or shared memory.
template <int N, class T>
SHAPEJIT_DEVICE Vector<T, N> load(const T* from) {
  return *reinterpret_cast<const Vector<T, N>*>(from);
}

template <class T, int N>
SHAPEJIT_DEVICE void store(T* to, const Vector<T, N>& vector) {
  *reinterpret_cast<Vector<T, N>*>(to) = vector;
}

/// Reads a vector from global memory in the widest pieces, each by `read(address)`.
template <int N, class T, class Read>
SHAPEJIT_DEVICE Vector<T, N> load_pieces(const T* from, [[maybe_unused]] const Read& read) {
#if SHAPEJIT_SM
  constexpr int bytes = sizeof(T) * N;
  using Piece = Conditional<(bytes >= 16), uint4, Conditional<bytes == 8, uint2, Unsigned<bytes>>>;
  struct {
    Piece pieces[bytes / sizeof(Piece)];
  } raw;
#pragma unroll
  for (int piece = 0; piece < bytes / sizeof(Piece); ++piece) {
    raw.pieces[piece] = read(reinterpret_cast<const Piece*>(from) + piece);
  }
  return bit_cast<Vector<T, N>>(raw);
#else
  return load<N>(from);
#endif
}

/// For memory that nothing writes while this kernel is on the GPU. The compiler may move such a
/// load ahead of stores, and of `wait_for_previous_kernel`.
template <int N, class T>
SHAPEJIT_DEVICE Vector<T, N> load_constant(const T* from) {
  return load_pieces<N>(from, [](const auto* piece) { return __ldg(piece); });
}

/// For memory that an overlapped kernel may have written. With `Once`, the caches give up its line
/// before any other.
template <int N, bool Once = false, class T>
SHAPEJIT_DEVICE Vector<T, N> load_fresh(const T* from) {
  return load_pieces<N>(from, [](const auto* piece) { return Once ? __ldcs(piece) : *piece; });
}

/// The value, of any plain type, that the lane `offset` above this one holds, or the one that far
/// `Below`. All lanes call it.
template <bool Below = false, class T>
SHAPEJIT_DEVICE T shuffle(const T& value, int offset) {
  struct Words {
    u32 words[sizeof(T) / 4];
  };
  auto raw = bit_cast<Words>(value);
#pragma unroll
  for (u32& word : raw.words) {
    word = Below ? __shfl_up_sync(~0U, word, offset) : __shfl_down_sync(~0U, word, offset);
  }
  return bit_cast<T>(raw);
}

}  // namespace shapejit::device
