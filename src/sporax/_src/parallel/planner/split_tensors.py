"""Tensors whose parts stay on several devices between calls."""

from __future__ import annotations

import jax
import numpy as np

from sporax._src.backend import devices
from sporax._src.core import dtypes
from sporax._src.core.contents import settle
from sporax._src.core.handle import Handle
from sporax._src.core.ir import Array, Value
from sporax._src.core.storage import Lazy, Owned, Storage
from sporax._src.parallel import exchange, meetings
from sporax._src.parallel.groups import members, own_rank, world_size


class Sharded:
    """The contents of a Tensor, on a mesh. All but a planned program see an ordinary array, gathered at first read."""

    __slots__ = ("array", "dtype", "shape", "value")

    def __init__(self, array: Array) -> None:
        self.array, self.shape, self.dtype = array, array.shape, dtypes.from_numpy(array.dtype)
        self.value: Value | None = None

    def read(self) -> Value:
        if self.value is None:
            self.value = Value(gathered(self.array), self.shape, self.dtype)
        return self.value

    def written(self, value: Value) -> Storage:
        return value

    def __reduce__(self) -> tuple[object, ...]:
        return Value, (self.read().data, self.shape, self.dtype)


def gathered(array: Array) -> np.ndarray:
    """Return all of an array. If some process lacks some of it, all processes must call this."""
    holders = sorted({device.process_index for device in array.sharding.device_set})
    is_on_all = len(holders) == world_size()
    if world_size() > 1 and not (is_on_all and array.is_fully_replicated):
        meetings.meet(members("Reading"), f"the reading of a split tensor {array.dtype}{list(array.shape)}")
    own = devices.gather(array) if own_rank() in holders else np.zeros(array.shape, array.dtype)
    return own if is_on_all else np.array(exchange.run(exchange.broadcast, (holders[0],), members("Reading"), own))


def placed(tensor: Handle, sharding: jax.sharding.NamedSharding) -> Array:
    """Return a tensor's array on a mesh. A Parameter keeps it, and it shares memory with no other tensor."""
    storage = tensor.__storage__
    if type(storage) is Sharded and storage.array.sharding.mesh == sharding.mesh:
        if storage.array.sharding == sharding:
            return storage.array
        if sharding.addressable_devices:
            array = jax.device_put(storage.array, sharding, may_alias=False)
        else:
            array = devices.from_parts([], storage.shape, storage.dtype.numpy, sharding)
    else:
        value = storage.read()
        settle(value, "A planned program")
        array = devices.scatter(np.asarray(value.data), sharding)
    if tensor.__is_parameter__ and type(storage) in (Value, Lazy, Owned, Sharded):
        tensor.__storage__ = Sharded(array)
    return array
