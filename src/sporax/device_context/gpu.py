"""GPUs. XLA chooses cuDNN's algorithms itself, so those options change nothing."""

from sporax._src.compat import devices as _devices
from sporax._src.core.context import set_context as _set_context


def device_count() -> int:
    """Return how many such devices this process can run on."""
    return _devices.device_count("GPU")


def is_available() -> bool:
    """Tell whether there is such a device."""
    return _devices.is_available("GPU")


def matmul_allow_tf32(value: bool) -> None:
    """Say whether float32 products may use TensorFloat-32. By default they do not."""
    _set_context(matmul_allow_tf32=value)


def conv_allow_tf32(value: bool) -> None:
    """Say whether float32 convolutions may use TensorFloat-32, as they do by default."""
    _set_context(conv_allow_tf32=value)


def conv_fprop_algo(mode: str) -> None:
    """Accept cuDNN's algorithm for a convolution."""
    _set_context(conv_fprop_algo=mode)


def conv_dgrad_algo(mode: str) -> None:
    """Accept cuDNN's algorithm for its input's gradient."""
    _set_context(conv_dgrad_algo=mode)


def conv_wgrad_algo(mode: str) -> None:
    """Accept cuDNN's algorithm for its weight's gradient."""
    _set_context(conv_wgrad_algo=mode)
