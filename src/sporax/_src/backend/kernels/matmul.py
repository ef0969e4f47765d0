"""Matrix products."""

from sporax._src.backend.arrays import is_half, on_host, widened
from sporax._src.backend.platforms import Kernel
from sporax._src.core.ir import Array


@Kernel
def matmul(a: Array, b: Array, transpose_a: bool, transpose_b: bool) -> Array:
    """Multiply the last two axes, each operand transposed first if asked; batch axes broadcast."""
    if on_host(a) and is_half(a):
        return matmul.plain(widened(a), widened(b), transpose_a, transpose_b).astype(a.dtype)
    return (a.mT if transpose_a else a) @ (b.mT if transpose_b else b)
