"""How a convolution's filter or a pooling's window moves over its input."""

from dataclasses import dataclass

from sporax._src.core.lengths import larger

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Geometry:
    """Strides, (before, after) padding and dilation for each spatial axis, and the number of channel groups."""

    strides: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]
    dilation: tuple[int, ...]
    groups: int

    @property
    def before(self) -> Shape:
        """The padding in front of each spatial axis."""
        return tuple(before for before, _ in self.padding)

    def output_size(self, size: Shape, kernel: Shape) -> Shape:
        """The spatial shape that a kernel of this spatial shape makes of an input of this one."""
        return tuple(
            larger((length + sum(padding) - dilation * (taps - 1) - 1) // stride + 1, 0)
            for length, taps, stride, padding, dilation in zip(
                size, kernel, self.strides, self.padding, self.dilation, strict=True
            )
        )


@dataclass(frozen=True)
class Window:
    """Size, strides and (before, after) padding for each spatial axis."""

    size: tuple[int, ...]
    strides: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]

    @property
    def geometry(self) -> Geometry:
        return Geometry(self.strides, self.padding, (1,) * len(self.size), 1)
