"""The basic operations, into which every kernel can be taken apart. A MINDIR file is a list of them.

This table is a file format. A row may be added, and its body may follow a change in JAX, but its name, its keywords and
its meaning stay for good. A keyword's value is None, a bool, a number, a string, a tuple of those, or a function of
arrays for a branch or a loop's body.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from sporax._src.core.ir import Array, Shape

Body = Callable[..., list[Array]]

_ELEMENTWISE = """abs acos acosh add asin asinh atan atan2 atanh bessel_i0e bessel_i1e cbrt ceil clamp complex conj cos
cosh digamma div eq erf erf_inv erfc exp exp2 expm1 floor ge gt igamma igamma_grad_a igammac imag is_finite le lgamma
log log1p logistic lt max min mul ne neg nextafter polygamma population_count clz pow real rem rsqrt select_n shift_left
shift_right_arithmetic shift_right_logical sign sin sinh sqrt square sub tan tanh zeta"""
_REDUCTIONS = "reduce_sum reduce_prod reduce_max reduce_min reduce_and reduce_or reduce_xor"
_RUNNING = "cumsum cumprod cummax cummin cumlogsumexp"


def _plain(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda *arrays: function(*arrays)


def _reduction(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x, *, axes: function(x, axes)


def _running(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x, *, axis, reverse: function(x, axis, reverse)


def _window(combine: Callable[..., Array]) -> Callable[..., Array]:
    def reduce(
        x: Array,
        *,
        window_dimensions: Shape,
        window_strides: Shape,
        padding: Any,
        base_dilation: Any,
        window_dilation: Any,
    ) -> Array:
        low, high = (False, True) if x.dtype == bool else (-jnp.inf, jnp.inf)
        if jnp.issubdtype(x.dtype, jnp.integer):
            low, high = jnp.iinfo(x.dtype).min, jnp.iinfo(x.dtype).max
        start = x.dtype.type({lax.add: 0, lax.max: low, lax.min: high}[combine])
        return lax.reduce_window(
            x, start, combine, window_dimensions, window_strides, padding, base_dilation, window_dilation
        )

    return reduce


def _to_window_maxima(
    douts: Array, x: Array, *, select_prim: str, window_dimensions: Shape, window_strides: Shape, padding: Any
) -> Array:
    pool = functools.partial(
        _window(lax.max if select_prim == "ge" else lax.min), window_dimensions=window_dimensions,
        window_strides=window_strides, padding=padding, base_dilation=None, window_dilation=None,
    )  # fmt: skip
    return jax.vjp(pool, x)[1](douts)[0]


def _convolution(
    x: Array, weight: Array, *, window_strides: Shape, padding: Any, lhs_dilation: Shape, rhs_dilation: Shape,
    dimension_numbers: Any, feature_group_count: int, batch_group_count: int, precision: Any,
    preferred_element_type: str | None,
) -> Array:  # fmt: skip
    return lax.conv_general_dilated(
        x, weight, window_strides, padding, lhs_dilation, rhs_dilation, lax.ConvDimensionNumbers(*dimension_numbers),
        feature_group_count, batch_group_count, precision, preferred_element_type,
    )  # fmt: skip


def _mode(name: str) -> lax.GatherScatterMode:
    return lax.GatherScatterMode[name.upper()]


def _gather(
    x: Array, indices: Array, *, dimension_numbers: Any, slice_sizes: Shape, mode: str, fill_value: Any
) -> Array:
    numbers = lax.GatherDimensionNumbers(*dimension_numbers)
    return lax.gather(x, indices, numbers, slice_sizes, mode=_mode(mode), fill_value=fill_value)


def _scatter(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x, indices, updates, *, dimension_numbers, mode: function(
        x, indices, updates, lax.ScatterDimensionNumbers(*dimension_numbers), mode=_mode(mode)
    )


def _while(*arrays: Array, cond_jaxpr: Body, cond_nconsts: int, body_jaxpr: Body, body_nconsts: int) -> list[Array]:
    end = cond_nconsts + body_nconsts
    return lax.while_loop(
        lambda carried: cond_jaxpr(*arrays[:cond_nconsts], *carried)[0],
        lambda carried: body_jaxpr(*arrays[cond_nconsts:end], *carried),
        list(arrays[end:]),
    )


def _scan(*arrays: Array, jaxpr: Body, length: int, reverse: bool, num_consts: int, num_carry: int) -> list[Array]:
    def turn(carried: list[Array], rows: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        results = jaxpr(*arrays[:num_consts], *carried, *rows)
        return results[:num_carry], results[num_carry:]

    end = num_consts + num_carry
    carried, stacked = lax.scan(turn, list(arrays[num_consts:end]), arrays[end:], length, reverse)
    return [*carried, *stacked]


def _eigh(x: Array, *, lower: bool) -> Sequence[Array]:
    return lax.linalg.eigh(x, lower=lower, symmetrize_input=False)


def _svd(x: Array, *, full_matrices: bool, compute_uv: bool) -> Any:
    found: Any = lax.linalg.svd(x, full_matrices=full_matrices, compute_uv=compute_uv)
    return (found[1], found[0], found[2]) if compute_uv else found


def _geqrf(x: Array) -> Sequence[Array]:
    reflectors, scales = jnp.linalg.qr(x, mode="raw")
    return reflectors.mT, scales


def _for_each_key(function: Callable[[Array], Array], keys: Array) -> Array:
    return functools.reduce(lambda inner, _: jax.vmap(inner), keys.shape, function)(keys)


def _gamma(keys: Array, alpha: Array, *, log_space: bool) -> Array:
    return jax.extend.core.primitives.random_gamma_p.bind(keys, alpha, log_space=log_space)


OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: _plain(getattr(lax, name)) for name in _ELEMENTWISE.split()},
    **{name: _plain(getattr(lax, f"bitwise_{name}")) for name in ("and", "or", "xor", "not")},
    **{name: _reduction(getattr(lax, name)) for name in _REDUCTIONS.split()},
    **{name: _running(getattr(lax, name)) for name in _RUNNING.split()},
    **{
        f"reduce_window_{name}": _window(combine)
        for name, combine in [("sum", lax.add), ("max", lax.max), ("min", lax.min)]
    },
    **{f"scatter-{name}": _scatter(getattr(lax, f"scatter_{name}")) for name in ("add", "sub", "mul", "min", "max")},
    "scatter": _scatter(lax.scatter),
    "gather": _gather,
    "length": lambda *, value: jnp.asarray(value, jnp.float64 if isinstance(value, float) else jnp.int64),
    "lt_to": lambda x, y: (x < y) | ((x == x) & (y != y)),  # the order of `sort`, with NaN last
    "le_to": lambda x, y: (x <= y) | (y != y),
    "regularized_incomplete_beta": _plain(lax.betainc),
    "integer_pow": lambda x, *, y: lax.integer_pow(x, y),
    "round": lambda x, *, rounding_method: lax.round(x, lax.RoundingMethod[rounding_method.upper()]),
    "convert_element_type": lambda x, *, new_dtype: lax.convert_element_type(x, new_dtype),
    "bitcast_convert_type": lambda x, *, new_dtype: lax.bitcast_convert_type(x, new_dtype),
    "reduce_precision": lambda x, *, exponent_bits, mantissa_bits: lax.reduce_precision(
        x, exponent_bits, mantissa_bits
    ),
    "optimization_barrier": lambda *arrays: lax.optimization_barrier(arrays),
    "iota": lambda *, dtype, shape, dimension: lax.broadcasted_iota(dtype, shape, dimension),
    "broadcast_in_dim": lambda x, *, shape, broadcast_dimensions: lax.broadcast_in_dim(x, shape, broadcast_dimensions),
    "reshape": lambda x, *, new_sizes, dimensions: lax.reshape(x, new_sizes, dimensions),
    "squeeze": lambda x, *, dimensions: lax.squeeze(x, dimensions),
    "transpose": lambda x, *, permutation: lax.transpose(x, permutation),
    "rev": lambda x, *, dimensions: lax.rev(x, dimensions),
    "tile": lambda x, *, reps: jnp.tile(x, reps),
    "concatenate": lambda *parts, dimension: lax.concatenate(parts, dimension),
    "split": lambda x, *, sizes, axis: lax.split(x, sizes, axis),
    "stack": lambda *parts, axis: jnp.stack(parts, axis),
    "unstack": lambda x, *, axis: jnp.unstack(x, axis=axis),
    "pad": lambda x, value, *, padding_config: lax.pad(x, value, padding_config),
    "slice": lambda x, *, start_indices, limit_indices, strides: lax.slice(x, start_indices, limit_indices, strides),
    "dynamic_slice": lambda x, *starts, slice_sizes: lax.dynamic_slice(
        x, starts, slice_sizes, allow_negative_indices=False
    ),
    "dynamic_update_slice": lambda x, part, *starts: lax.dynamic_update_slice(
        x, part, starts, allow_negative_indices=False
    ),
    "argmax": lambda x, *, axes, index_dtype: lax.argmax(x, axes[0], index_dtype),
    "argmin": lambda x, *, axes, index_dtype: lax.argmin(x, axes[0], index_dtype),
    "sort": lambda *arrays, dimension, num_keys: lax.sort(arrays, dimension, True, num_keys),
    "top_k": lambda x, *, k, axis: [jnp.moveaxis(y, -1, axis) for y in lax.top_k(jnp.moveaxis(x, axis, -1), k)],
    "dot_general": lambda a, b, *, dimension_numbers, precision, preferred_element_type: lax.dot_general(
        a, b, dimension_numbers, precision=precision, preferred_element_type=preferred_element_type
    ),
    "conv_general_dilated": _convolution,
    "select_and_scatter_add": _to_window_maxima,
    "cond": lambda index, *arrays, branches: lax.switch(index, branches, *arrays),
    "while": _while,
    "scan": _scan,
    "fft": lambda x, *, fft_type, fft_lengths: lax.fft(x, fft_type.upper(), fft_lengths),
    "cholesky": lambda x: lax.linalg.cholesky(x, symmetrize_input=False),
    "eig": lambda x, *, compute_left_eigenvectors, compute_right_eigenvectors: lax.linalg.eig(
        x, compute_left_eigenvectors=compute_left_eigenvectors, compute_right_eigenvectors=compute_right_eigenvectors
    ),
    "eigh": _eigh,
    "svd": _svd,
    "lu": _plain(lax.linalg.lu),
    "lu_pivots_to_permutation": lambda x, *, permutation_size: lax.linalg.lu_pivots_to_permutation(x, permutation_size),
    "qr": lambda x, *, pivoting, full_matrices: lax.linalg.qr(x, pivoting=pivoting, full_matrices=full_matrices),
    "geqrf": _geqrf,
    "householder_product": _plain(lax.linalg.householder_product),
    "triangular_solve": lambda a, b, *, left_side, lower, transpose_a, conjugate_a, unit_diagonal: (
        lax.linalg.triangular_solve(
            a,
            b,
            left_side=left_side,
            lower=lower,
            transpose_a=transpose_a,
            conjugate_a=conjugate_a,
            unit_diagonal=unit_diagonal,
        )
    ),
    "tridiagonal_solve": _plain(lax.linalg.tridiagonal_solve),
    "random_wrap": lambda words: jax.random.wrap_key_data(words, impl="threefry2x32"),
    "random_unwrap": _plain(jax.random.key_data),
    "random_split": lambda keys, *, shape: _for_each_key(lambda key: jax.random.split(key, shape), keys),
    "random_bits": lambda keys, *, bit_width, shape: _for_each_key(
        lambda key: jax.random.bits(key, shape, f"uint{bit_width}"), keys
    ),
    "random_gamma": _gamma,
}
