#include "activation.h"

namespace sporax {

void Epilogue::apply(float* result, const Index* offsets, Index rows, Range channels) const {
  if (is_empty()) return;
  with_activation(activation, [*this, result, offsets, rows, channels](auto function) {
    for_vectors(channels.count, [&](Index first, auto count) {
      const Vec factor = scale ? load(scale + channels.first + first, count) : splat(1);
      const Vec term = shift ? load(shift + channels.first + first, count) : -Vec{};
      for (Index row = 0; row < rows; row++) {
        const Index place = offsets[row] + first;
        Vec y = load(result + place, count) * factor + term;
        if (residual) y += load(residual + place, count);
        if (before) store(before + place, y, count);
        store(result + place, at ? function.gradient(load(at + place, count), y) : function(y), count);
      }
    });
  });
}

// An activation of `x` or, with `dout`, its gradient there.
SPORAX_KERNEL(activation) {
  const Array input = call.input();
  const float *x = input.floats(), *dout = call.input().floats();
  float* result = call.output().floats();
  with_activation(call.integer(), [&](auto function) {
    call.threads.split(input.size(), 2, [&](Range some) {
      for_vectors(some.count, [&](Index first, auto count) {
        const Index at = some.first + first;
        const Vec y = load(x + at, count);
        store(result + at, dout ? function.gradient(y, load(dout + at, count)) : function(y), count);
      });
    });
  });
}

}  // namespace sporax
