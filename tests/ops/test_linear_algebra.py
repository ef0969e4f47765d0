import operator

import numpy as np
import pytest
from numpy import linalg
from operator_table import Case, Random, table
from scipy.linalg import expm
from scipy.spatial import distance

import sporax as ms
from sporax import Tensor, ops

A, B, STACK, STACKED_B = Random((2, 3)), Random((3, 4)), Random((2, 2, 3)), Random((2, 3, 4))
U, V = Random((2,)), Random((3,))
SQUARE = np.float32([[3, 1, 0.5], [-1, 2, 0.3], [0.2, 0.7, 4]])
DEFINITE = SQUARE @ SQUARE.T
FACTOR = linalg.cholesky(DEFINITE)


def rebuilt(s, u, v):
    return u * s @ v.adjoint()


CASES = [
    Case("matmul", [ops.MatMul(), ops.matmul, ops.mm, ops.dot, Tensor.dot, operator.matmul], [A, B], np.matmul),
    Case("matmul-transposed", ops.MatMul(True, True), [B, A], lambda a, b: a.T @ b.T),
    Case(
        "matmul-vectors", lambda a, u, v: (u @ a, ops.mv(a, v), v @ v), [A, U, V], lambda a, u, v: (u @ a, a @ v, v @ v)
    ),
    Case("bmm", [ops.BatchMatMul(), ops.bmm, Tensor.bmm, ops.batch_dot], [STACK, STACKED_B], np.matmul),
    Case("bmm-broadcast", ops.BatchMatMul(transpose_b=True), [STACK, A], lambda a, b: a @ b.T),
    Case("dot", ops.dot, [STACK, STACKED_B], np.dot),
    Case("batch_dot-vectors", ops.batch_dot, [A, A], lambda a, b: (a * b).sum(1, keepdims=True)),
    Case(
        "tensor_dot",
        lambda a, b: ops.tensor_dot(a, b, ((2, 0), (1, 0))),
        [STACK, STACKED_B],
        lambda a, b: np.einsum("bij,bjk->ik", a, b),
    ),
    Case(
        "tensor_dot-count",
        lambda a, b: [ops.tensor_dot(a, b, n) for n in (0, 2)],
        [A, STACKED_B],
        lambda a, b: (np.tensordot(a, b, 0), np.tensordot(a, b)),
    ),
    Case("einsum", lambda a, b: ops.einsum("...ij, jk -> ...ki", a, b), [STACK, B], lambda a, b: (a @ b).mT),
    Case("einsum-trace", lambda a: ops.Einsum("ii")((a,)), [SQUARE], np.trace),
    Case("trace", [ops.trace, ops.Trace(), Tensor.trace], [B], np.trace),
    Case("inner", ops.inner, [STACK, A], np.inner),
    Case("outer", [ops.outer, ops.ger, ops.Ger()], [U, V], np.outer),
    Case("vecdot", ops.vecdot, [A, V], np.vecdot),
    Case("kron", ops.kron, [U, B], np.kron),
    Case("cross", [ops.cross, ops.Cross(-1)], [A, A], np.cross),
    Case(
        "addmm", lambda x, a, b: x.addmm(a, b, beta=2, alpha=3), [Random((4,)), A, B], lambda x, a, b: 2 * x + 3 * a @ b
    ),
    Case("addmv", ops.addmv, [U, A, V], lambda x, a, v: x + a @ v),
    Case("addr", ops.addr, [A, U, V], lambda x, u, v: x + np.outer(u, v)),
    Case("baddbmm", ops.baddbmm, [Random(()), STACK, STACKED_B], lambda x, a, b: x + a @ b),
    Case("baddbmm larger", ops.baddbmm, [Random((2, 1, 1, 1)), STACK, STACKED_B], lambda x, a, b: x + a @ b),
    Case("addbmm", ops.addbmm, [Random(()), STACK, STACKED_B], lambda x, a, b: x + (a @ b).sum(0)),
    Case("inverse", [ops.inverse, ops.MatrixInverse(), Tensor.inverse], [SQUARE], linalg.inv),
    Case("pinv", ops.pinv, [B], linalg.pinv, 1e-4),
    Case("det", [ops.det, ops.MatrixDeterminant()], [SQUARE], linalg.det),
    Case(
        "slogdet",
        lambda a: (*ops.slogdet(-a), a.logdet()),
        [SQUARE],
        lambda a: (*linalg.slogdet(-a), np.log(linalg.det(a))),
    ),
    Case("matrix_exp", ops.matrix_exp, [Random((2, 2))], expm, no_gradient="it takes seconds to compile"),
    Case("matrix_power", lambda a: a.matrix_power(-2), [SQUARE], lambda a: linalg.matrix_power(a, -2)),
    Case("cholesky", lambda a: ops.cholesky(a @ a.T, upper=True), [SQUARE], FACTOR.T),
    Case("cholesky-triangle", ops.cholesky, [np.tril(DEFINITE)], FACTOR, no_gradient="the gradient is symmetric"),
    Case("cholesky_solve", ops.cholesky_solve, [B, FACTOR], lambda b, _: linalg.solve(DEFINITE, b)),
    Case("cholesky_inverse", ops.cholesky_inverse, [FACTOR], linalg.inv(DEFINITE)),
    Case("solve", ops.MatrixSolve(adjoint=True), [SQUARE, B], lambda a, b: linalg.solve(a.T, b)),
    Case("solve-triangular", ops.MatrixTriangularSolve(), [SQUARE, B], lambda a, b: linalg.solve(np.tril(a), b)),
    Case("lstsq", ops.lstsq, [SQUARE[:, :2], B], lambda a, b: linalg.lstsq(a, b)[0]),
    Case("qr", [ops.qr, Tensor.qr], [SQUARE[:, :2]], lambda a: tuple(linalg.qr(a))),
    Case("svd", lambda a: rebuilt(*ops.svd(a)), [B], np.copy),
    Case("eig", lambda a: ops.eig(a)[0].real().sort()[0], [DEFINITE], linalg.eigvalsh, no_gradient="JAX has none"),
    Case("eigvals", lambda a: ops.eigvals(a).real().sum(), [SQUARE], np.trace),
    Case("cond", ops.cond, [SQUARE], linalg.cond),
    Case("norm", [ops.norm, Tensor.norm, ops.vector_norm, ops.LpNorm((0, 1))], [B], linalg.norm),
    Case(
        "norm-vectors",
        lambda x: [x.norm(p, 1) for p in (0, 1, 3, -np.inf)],
        [B],
        lambda x: tuple(linalg.norm(x, p, 1) for p in (0, 1, 3, -np.inf)),
    ),
    Case(
        "norm-matrix",
        lambda x: [x.norm(p) for p in (1, 2, np.inf, "nuc")],
        [B],
        lambda x: tuple(linalg.norm(x, p) for p in (1, 2, np.inf, "nuc")),
    ),
    Case(
        "norm-spellings",
        [
            lambda x: ops.norm(x, 1, 0, True),
            lambda x: ops.norm(x, 0, p=1, keep_dims=True),
            lambda x: x.norm(p=1, dim=0, keepdim=True),
            lambda x: x.norm([0], 1, True),
        ],
        [B],
        lambda x: linalg.norm(x, 1, 0, True),
    ),
    Case("norm-half", ops.norm, [np.float16([300, 400])], np.float16(500), 1e-3),
    Case("l2-normalize", ops.L2Normalize(1), [B], lambda x: x / linalg.norm(x, 2, 1, True)),
    Case("l2-normalize-tiny", ops.L2Normalize(), [np.float32([0.001, 0.002])], [0.1, 0.2]),
    Case("square-sums", ops.SquareSumAll(), [V, V], lambda x, y: (x @ x, y @ y)),
    Case("dist", lambda x, y: ops.dist(x, y, 3), [V, V], lambda x, y: distance.minkowski(x, y, 3)),
    Case("cdist", lambda x: ops.cdist(x, x), [B], lambda x: distance.cdist(x, x)),
    Case("pdist", [ops.Pdist(1.0), lambda x: ops.pdist(x, 1.0)], [B], lambda x: distance.pdist(x, "cityblock")),
    Case(
        "renorm", lambda x: x.renorm(2, 0, 4.0), [SQUARE], lambda x: x * np.minimum(1, 4 / linalg.norm(x, 2, 1, True))
    ),
    Case("solve-adjoint", lambda a, b: ops.matrix_solve(a, b, True), [SQUARE, B], lambda a, b: linalg.solve(a.T, b)),
    Case("cosine", ops.cosine_similarity, [A, V], lambda x, y: 1 - distance.cdist(x, [y], "cosine")[:, 0]),
]

test_operators = table(CASES)


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (ValueError, "equal inner sizes", lambda x: x @ x),
        (TypeError, "one type", lambda x: ops.MatMul()(x, x.T.astype(ms.float16))),
        (ValueError, "tensor_dot cannot pair", lambda x: ops.tensor_dot(x, x, (0, 1))),
        (ValueError, "batch_dot cannot pair", lambda x: ops.batch_dot(x, x, (0, 0))),
        (ValueError, "Einsum", lambda x: ops.einsum("ij,jk", x, x)),
        (ValueError, "for each term", lambda x: ops.einsum("ij,jk", x)),
        (ValueError, "length 3", lambda x: ops.cross(x, x, 0)),
        (ValueError, "square", ops.inverse),
        (TypeError, "precision", lambda x: ops.svd(x.astype(ms.float16))),
        (ValueError, "'ord'", lambda x: ops.norm(x, 3)),
    ],
)
def test_bad_inputs_are_refused(error, words, call):
    with pytest.raises(error, match=words):
        call(ops.ones((2, 3)))


@pytest.mark.parametrize("wrap", [lambda function: function, ms.jit], ids=["eager", "compiled"])
def test_a_matrix_without_an_inverse_or_a_factor_is_refused(wrap):
    with pytest.raises(RuntimeError, match="invertible"):
        wrap(lambda x: x.inverse())(ops.ones((2, 2)))
    with pytest.raises(RuntimeError, match="positive definite"):
        wrap(lambda x: x.cholesky())(-ops.eye(2))


@pytest.mark.parametrize("other", [ms.float16, ms.float64, ms.int32])
def test_matmul_of_two_types_is_float32_as_in_early_releases(other):
    x, y = Tensor([[0.5, 2.0]]), Tensor([3, 1], other)
    product, (_, dy) = ms.value_and_grad(ops.matmul, (0, 1))(x, y)
    assert (product.dtype, product.tolist(), dy.dtype) == (ms.float32, [3.5], other)
