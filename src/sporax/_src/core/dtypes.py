"""The element types of tensors."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

__all__ = [
    "Type", "bool_", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "bfloat16",
    "float32", "float64", "complex64", "complex128", "string", "byte", "short", "intc", "intp", "long", "ubyte",
    "ushort", "uintc", "uintp", "half", "single", "double", "cfloat", "cdouble", "int_", "uint", "float_", "number",
    "tensor_type", "list_", "tuple_", "type_none", "int_type", "uint_type", "float_type", "complex_type", "number_type",
    "all_types", "dtype_to_nptype", "dtype_to_pytype", "pytype_to_dtype", "get_py_obj_dtype", "type_size_in_bytes",
    "issubclass_", "Int", "TensorType",
]  # fmt: skip

_BY_NAME: dict[str, Type] = {}
BY_NUMPY: dict[np.dtype, DType] = {}


class Type:
    """A MindSpore type: an element type, or a family such as `Number` or `Tuple`."""

    def __init__(self, name: str, family: Type | None = None) -> None:
        self.name = name
        self.family = family
        _BY_NAME[name] = self

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (self.name,)


class DType(Type):
    """An element type, such as `float32`, `float16`, `int32` or `bool_`.

    There is one object for each, so `is` and `==` agree. `Tensor.astype` converts between them, and `dtype_to_nptype`
    gives NumPy's.

    Example:
        >>> Tensor([1.5]).dtype is ms.float32
        True
        >>> Tensor([1.5]).astype(ms.int32).tolist()
        [1]
    """

    def __init__(self, name: str, numpy: Any, kind: str, family: Type | None) -> None:
        super().__init__(name, family)
        self.numpy: np.dtype = np.dtype(numpy)
        self.kind = kind  # NumPy's letters, but "f" for bfloat16 too
        self.itemsize = self.numpy.itemsize
        self.is_floating_point = kind == "f"
        self.is_complex = kind == "c"
        BY_NUMPY[self.numpy] = self

    # Libraries replace how types print, so files and keys use `name`.
    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"mindspore.{self.name.lower()}"


class Bool(DType):
    """The class of `bool_`."""


class Int(DType):
    """The class of the signed integer types."""


class UInt(DType):
    """The class of the unsigned integer types."""


class Float(DType):
    """The class of the floating-point types, but for `bfloat16`."""


class BFloat(DType):
    """The class of `bfloat16`."""


class Complex(DType):
    """The class of the complex types."""


class String(DType):
    """The class of `string`."""


class TensorType(Type):
    """The class of `tensor_type`."""


number = Type("Number")
int_, uint, float_, complex_ = (Type(name, number) for name in ("Int", "UInt", "Float", "Complex"))
tensor_type = TensorType("Tensor")
list_, tuple_, type_none = (Type(name) for name in ("List", "Tuple", "None"))

bool_ = Bool("Bool", np.bool_, "b", number)
int8 = byte = Int("Int8", np.int8, "i", int_)
int16 = short = Int("Int16", np.int16, "i", int_)
int32 = intc = Int("Int32", np.int32, "i", int_)
int64 = intp = long = Int("Int64", np.int64, "i", int_)
uint8 = ubyte = UInt("UInt8", np.uint8, "u", uint)
uint16 = ushort = UInt("UInt16", np.uint16, "u", uint)
uint32 = uintc = UInt("UInt32", np.uint32, "u", uint)
uint64 = uintp = UInt("UInt64", np.uint64, "u", uint)
float16 = half = Float("Float16", np.float16, "f", float_)
bfloat16 = BFloat("BFloat16", ml_dtypes.bfloat16, "f", float_)
float32 = single = Float("Float32", np.float32, "f", float_)
float64 = double = Float("Float64", np.float64, "f", float_)
complex64 = cfloat = Complex("Complex64", np.complex64, "c", complex_)
complex128 = cdouble = Complex("Complex128", np.complex128, "c", complex_)
string = String("String", np.str_, "U", None)

int_type = (int8, int16, int32, int64)
uint_type = (uint8, uint16, uint32, uint64)
float_type = (float16, float32, float64, bfloat16)
complex_type = (complex64, complex128)
number_type = int_type + uint_type + float_type + complex_type
all_types = (bool_, *number_type)

_DEFAULTS = {int_: int64, uint: uint64, float_: float32}
_PYTHON_TYPES = {"b": bool, "i": int, "u": int, "f": float, "c": complex, "U": str}


def named(name: str) -> Type:
    """Return the type that prints as `name`."""
    return _BY_NAME[name]


def from_numpy(dtype: np.dtype) -> DType:
    """Return the element type of a NumPy or JAX array."""
    found = BY_NUMPY.get(dtype)
    if found is not None:
        return found
    if dtype.kind in "US":
        return string
    raise TypeError(f"A Tensor holds numbers, booleans or strings, but got NumPy's type '{dtype}'.")


def as_dtype(dtype: Any) -> DType:
    """Return the element type meant by a MindSpore, NumPy or Python type, or by its name."""
    if isinstance(dtype, DType):
        return dtype
    if isinstance(dtype, Type) and dtype in _DEFAULTS:
        return _DEFAULTS[dtype]
    if isinstance(dtype, str | type | np.dtype):
        try:
            found = np.dtype(dtype.lower() if isinstance(dtype, str) and len(dtype) > 3 else dtype)
        except TypeError:
            pass
        else:
            return from_numpy(found)
    raise TypeError(f"'dtype' must be an element type such as mindspore.float32, but got {dtype!r}.")


def dtype_to_nptype(type_: DType) -> type[np.generic]:
    """Return NumPy's scalar type for an element type."""
    return as_dtype(type_).numpy.type


def dtype_to_pytype(type_: Type) -> type:
    """Return the Python type that holds one value of `type_`."""
    containers: dict[Type, type] = {list_: list, tuple_: tuple, type_none: type(None)}
    return containers.get(type_) or _PYTHON_TYPES[as_dtype(type_).kind]


def pytype_to_dtype(obj: type | np.dtype) -> Type:
    """Return the MindSpore type for a Python or NumPy type."""
    containers = {list: list_, tuple: tuple_, type(None): type_none}
    return containers.get(obj) or as_dtype(obj)


def get_py_obj_dtype(obj: object) -> Type:
    """Return the MindSpore type of a value."""
    if isinstance(getattr(obj, "dtype", None), DType):
        return tensor_type
    return pytype_to_dtype(type(obj))


def type_size_in_bytes(dtype: DType) -> int:
    """Return the size of one element."""
    return as_dtype(dtype).itemsize


def issubclass_(type_: Type, dtype: Type) -> bool:
    """Tell whether `type_` is `dtype` or belongs to its family."""
    return type_ is dtype or (type_.family is not None and issubclass_(type_.family, dtype))
