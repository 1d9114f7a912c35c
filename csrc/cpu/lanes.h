// A register of floats, and its loads and stores. cpu/simd.h includes this once for each instruction set.
// These are GCC's vector types: arithmetic, comparisons, `?:` and `[]` work on them, with scalars too.

#define SIMD_INLINE [[gnu::always_inline]] inline

constexpr int kLanes = SIMD_LANES;
using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Bits = uint32_t __attribute__((vector_size(4 * kLanes)));
using Shorts = uint16_t __attribute__((vector_size(2 * kLanes)));

SIMD_INLINE Floats broadcast(float value) { return value - Floats{}; }

// a × b + c, with one rounding on all but SSE2.
SIMD_INLINE Floats fma(Floats a, Floats b, Floats c) {
#if SIMD_LANES == 16
  return _mm512_fmadd_ps(a, b, c);
#elif SIMD_LANES == 8
  return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}

SIMD_INLINE Floats abs(Floats x) { return Floats(Bits(x) & 0x7fffffffu); }

// GCC splits a generic conversion of this width into halves.
SIMD_INLINE Bits widen(Shorts x) {
#if SIMD_LANES == 16
  return Bits(_mm512_maskz_cvtepu16_epi32(0xffff, __m256i(x)));
#elif SIMD_LANES == 8
  return Bits(_mm256_cvtepu16_epi32(__m128i(x)));
#else
  return __builtin_convertvector(x, Bits);
#endif
}

// Of values below 2^16.
SIMD_INLINE Shorts narrow(Bits x) {
#if SIMD_LANES == 16
  return Shorts(_mm512_maskz_cvtepi32_epi16(0xffff, __m512i(x)));
#elif SIMD_LANES == 8
  return Shorts(_mm_packus_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1)));
#else
  return __builtin_convertvector(x, Shorts);
#endif
}

SIMD_INLINE Floats from_half(Shorts x) {
#if SIMD_LANES == 16
  return _mm512_maskz_cvtph_ps(0xffff, __m256i(x));
#elif SIMD_LANES == 8
  return _mm256_cvtph_ps(__m128i(x));
#elif defined(__aarch64__)
  return vcvt_f32_f16(float16x4_t(x));
#else
  const Bits bits = widen(x), magnitude = bits & 0x7fffu;
  const Floats subnormal = __builtin_convertvector(Ints(magnitude), Floats) * 0x1p-24f;
  const Bits normal = (magnitude << 13) + (112u << 23);
  const Bits large = Ints(magnitude) < 0x7c00 ? normal : normal | 0x7f800000u;
  return Floats((Ints(magnitude) < 0x400 ? Bits(subnormal) : large) | (bits & 0x8000u) << 16);
#endif
}

SIMD_INLINE Shorts to_half(Floats x) {
#if SIMD_LANES == 16
  return Shorts(_mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT));
#elif SIMD_LANES == 8
  return Shorts(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
  return Shorts(vcvt_f16_f32(x));
#else
  const Floats size = abs(x);
  const Bits subnormal = Bits(size + 0.5f) - 0x3f000000u;  // The sum's last place is 2^-24, as a subnormal's.
  const Bits normal = (Bits(size) - (112u << 23) + 0xfffu + (Bits(size) >> 13 & 1u)) >> 13;
  const Bits beyond = size != size ? Bits{} + 0x7e00u : Bits{} + 0x7c00u;
  return narrow((size < 0x1p-14f ? subnormal : size < 65520.0f ? normal : beyond) | (Bits(x) >> 16 & 0x8000u));
#endif
}

// The nearest T, as a float.
template <typename T>
SIMD_INLINE Floats round_to(Floats x) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    const Bits nearest = (Bits(x) + 0x7fffu + (Bits(x) >> 16 & 1u)) & 0xffff0000u;
    return Floats(x != x ? Bits{} + 0x7fc00000u : nearest);
  } else if constexpr (std::is_same_v<T, Half>) {
    return from_half(to_half(x));
  } else {
    return x;
  }
}

// Reads `count` elements from any address. The other lanes are zero.
template <typename T>
SIMD_INLINE Floats load(const T* address, int count = kLanes) {
  std::conditional_t<sizeof(T) == 4, Floats, Shorts> raw{};
  std::memcpy(&raw, address, count * sizeof(T));
  if constexpr (std::is_same_v<T, BFloat16>) {
    return Floats(widen(raw) << 16);
  } else if constexpr (std::is_same_v<T, Half>) {
    return from_half(raw);
  } else {
    return raw;
  }
}

// Rounds the first `count` lanes and writes them to any address.
template <typename T>
SIMD_INLINE void store(T* address, Floats x, int count = kLanes) {
  if constexpr (std::is_same_v<T, float>) {
    std::memcpy(address, &x, count * sizeof(T));
  } else {
    const Shorts raw = std::is_same_v<T, Half> ? to_half(x) : narrow(Bits(round_to<BFloat16>(x)) >> 16);
    std::memcpy(address, &raw, count * sizeof(T));
  }
}
