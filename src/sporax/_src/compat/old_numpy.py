"""Names that NumPy has removed, and that code of MindSpore's early years uses."""

import numpy as np

_ALIASES = {
    "bool8": np.bool_,
    "int": int,
    "float": float,
    "complex": complex,
    "object": object,
    "str": str,
    "unicode": str,
    "float_": np.float64,
    "complex_": np.complex128,
    "string_": np.bytes_,
    "unicode_": np.str_,
    "Inf": np.inf,
    "Infinity": np.inf,
    "infty": np.inf,
    "NINF": -np.inf,
    "NaN": np.nan,
    "NAN": np.nan,
    "product": np.prod,
    "cumproduct": np.cumprod,
    "alltrue": np.all,
    "sometrue": np.any,
    "round_": np.round,
    "row_stack": np.vstack,
    "mat": np.asmatrix,
    "trapz": np.trapezoid,
}


def restore_aliases() -> None:
    """Give `numpy` back the names that it lacks."""
    for name, value in _ALIASES.items():
        vars(np).setdefault(name, value)
