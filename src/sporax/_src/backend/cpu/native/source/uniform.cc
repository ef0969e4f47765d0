// The hash of backend/kernels/uniform.py, in one pass.
#include "vectors.h"

namespace sporax {
namespace {

SPORAX_INLINE Bits mix(Bits bits) {
  bits = (bits ^ (bits >> 16)) * 0x85EBCA6BU;
  bits = (bits ^ (bits >> 13)) * 0xC2B2AE35U;
  return bits ^ (bits >> 16);
}

}  // namespace

SPORAX_KERNEL(uniform) {
  const uint64_t key = *call.input().as<uint64_t>();
  const Array result = call.output();
  float* numbers = result.floats();
  call.threads.split(result.size(), 2, [&](Range some) {
    for_vectors(some.count, [&](Index first, auto count) {
      const Bits positions = same_bits<Bits>(lane_numbers()) + static_cast<uint32_t>(some.first + first);
      const Bits bits = mix(mix(positions ^ static_cast<uint32_t>(key)) ^ static_cast<uint32_t>(key >> 32));
      store(numbers + some.first + first, __builtin_convertvector(same_bits<Ints>(bits >> 8), Vec) * 0x1p-24F, count);
    });
  });
}

}  // namespace sporax
