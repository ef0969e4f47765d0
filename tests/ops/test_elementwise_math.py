import operator

import numpy as np
import pytest
from operator_table import Case, Random, table
from scipy import special

from sporax import Tensor, ops

ANY, POSITIVE, UNIT, ABOVE_ONE = Random(), Random(low=0.5), Random(low=-0.9, high=0.9), Random(low=1.1, high=3)
PAIR, POSITIVES = [Random((2, 3)), Random((3,))], [POSITIVE, Random((3,), low=0.5)]
INTEGERS = [Random((2, 3), 1, 50, np.int32), Random((3,), 1, 6, np.int32)]
TRUTHS = [Random((4, 3), dtype=bool), Random((3,), dtype=bool)]
TIED = [np.float32([1, 2, 3]), np.float32(2)]
ODD = np.float32([np.nan, np.inf, -np.inf, -0.0, 1.5])
HALVES = np.float32([-2.5, -1.5, -0.7, 0.5, 1.5, 2.5])
COMPLEX = np.complex64([3 + 4j, -1j, 2])
STEP = "the inputs sit on steps or kinks"
SLOW = "it is JAX's own, and takes seconds to compile"


def named(name, cls, inputs, expect, **options):
    """A row for a function, its class if it has one, and its method if it has one."""
    forms = [getattr(ops, name), cls and cls(), getattr(Tensor, name, None)]
    return Case(name, [form for form in forms if form], inputs, expect, **options)


CASES = [
    named("square", ops.Square, [ANY], np.square),
    named("sqrt", ops.Sqrt, [POSITIVE], np.sqrt),
    named("rsqrt", ops.Rsqrt, [POSITIVE], lambda x: x**-0.5),
    named("reciprocal", ops.Reciprocal, [ANY], np.reciprocal),
    named("inv", ops.Inv, [np.int32([1, -1, 2])], np.int32([1, -1, 0])),
    named("exp", ops.Exp, [ANY], np.exp),
    named("exp2", None, [ANY], np.exp2),
    named("expm1", ops.Expm1, [ANY], np.expm1),
    named("log", ops.Log, [POSITIVE], np.log),
    named("log1p", ops.Log1p, [POSITIVE], np.log1p),
    named("log2", None, [POSITIVE], np.log2),
    named("log10", None, [POSITIVE], np.log10),
    named("logaddexp", None, PAIR, np.logaddexp),
    named("logaddexp2", None, PAIR, np.logaddexp2),
    named("tanh", ops.Tanh, [ANY], np.tanh),
    Case("log2-whole", ops.log2, [np.float32(2.0 ** np.arange(32))], np.arange(32.0), 0, "exact", "exact"),
    Case("sqrt-int", [ops.sqrt, ops.Sqrt()], [np.int32([4, 9])], np.float32([2, 3])),
    named("sin", ops.Sin, [ANY], np.sin),
    named("cos", ops.Cos, [ANY], np.cos),
    named("tan", ops.Tan, [UNIT], np.tan),
    named("asin", ops.Asin, [UNIT], np.arcsin),
    named("acos", ops.ACos, [UNIT], np.arccos),
    named("atan", ops.Atan, [ANY], np.arctan),
    named("sinh", ops.Sinh, [ANY], np.sinh),
    named("cosh", ops.Cosh, [ANY], np.cosh),
    named("asinh", ops.Asinh, [ANY], np.arcsinh),
    named("acosh", ops.Acosh, [ABOVE_ONE], np.arccosh),
    named("atanh", ops.Atanh, [UNIT], np.arctanh),
    named("atan2", ops.Atan2, PAIR, np.arctan2),
    named("hypot", ops.Hypot, PAIR, np.hypot),
    Case("angles", lambda x: (x.deg2rad(), x.rad2deg()), [ANY], lambda x: (np.deg2rad(x), np.rad2deg(x))),
    named("erf", ops.Erf, [ANY], special.erf),
    named("erfc", ops.Erfc, [ANY], special.erfc),
    named("erfinv", ops.Erfinv, [UNIT], special.erfinv),
    named("lgamma", ops.Lgamma, [POSITIVE], special.gammaln),
    named("digamma", ops.Digamma, [POSITIVE], special.digamma),
    Case(
        "activations",
        lambda x: (x.sigmoid(), x.softmax(dim=0)),
        [ANY],
        lambda x: (special.expit(x), special.softmax(x, 0)),
    ),
    named("sinc", ops.Sinc, [ANY], np.sinc),
    named("bessel_i0", ops.BesselI0, [ANY], special.i0),
    named("bessel_i0e", ops.BesselI0e, [ANY], special.i0e),
    named("bessel_i1", ops.BesselI1, [ANY], special.i1),
    named("bessel_i1e", ops.BesselI1e, [ANY], special.i1e),
    named("xlogy", ops.Xlogy, POSITIVES, special.xlogy),
    named("logit", ops.Logit, [Random(low=0.1, high=0.9)], special.logit),
    Case("logit-eps", lambda x: x.logit(0.2), [UNIT], lambda x: special.logit(x.clip(0.2, 0.8))),
    Case("igamma", lambda x: ops.igamma(2, x), [POSITIVE], lambda x: special.gammainc(2, x), no_gradient=SLOW),
    Case("igammac", lambda x: ops.igammac(2, x), [POSITIVE], lambda x: special.gammaincc(2, x), no_gradient=SLOW),
    Case("zeta", lambda x: ops.zeta(2, x), [POSITIVE], lambda x: special.zeta(2, x), no_gradient=SLOW),
    Case("polygamma", lambda x: ops.polygamma(1, x), [POSITIVE], lambda x: special.polygamma(1, x), no_gradient=SLOW),
    Case("mvlgamma", lambda x: x.mvlgamma(2), [ABOVE_ONE], lambda x: special.multigammaln(x, 2), no_gradient=SLOW),
    named("floor", ops.Floor, [ANY], np.floor),
    named("ceil", ops.Ceil, [ANY], np.ceil),
    named("trunc", ops.Trunc, [ANY], np.trunc),
    named("frac", None, [ANY], lambda x: np.modf(x)[0]),
    Case("round", [ops.round, ops.Round(), ops.Rint(), round], [HALVES], np.round, no_gradient=STEP),
    Case(
        "round-decimals", lambda x: (x.round(1), (x * 99).round(-1)), [ANY], lambda x: (x.round(1), (x * 99).round(-1))
    ),
    named("clamp", None, [Random((4, 3)), Random((3,), -1, 0), Random((), 0, 1)], np.clip),
    Case("clamp-crossed", ops.clamp, [ANY, Random((3,), 1, 2), Random((), -1, 0)], np.clip),
    Case(
        "clamp-above", [lambda x: x.clamp(max=1), lambda x: x.clip(xmin=None, xmax=1)], [ANY], lambda x: x.clip(max=1)
    ),
    Case("clamp-int", lambda x: x.clamp(0.5, 2.5), [np.int32([0, 1, 3])], np.float32([0.5, 1, 2.5])),
    named("clip_by_value", None, [Random((4, 3)), Random((3,), -1, 0), Random((), 0, 1)], np.clip),
    Case("clip_by_value-int", lambda x: ops.clip_by_value(x, 0.5, 2.5), [np.int32([0, 1, 3])], np.int32([0, 1, 2])),
    Case("clip_by_value-list", lambda *xs: ops.clip_by_value(xs, 0), PAIR, lambda x, y: (x.clip(0), y.clip(0))),
    named("equal", ops.Equal, TIED, np.equal),
    named("not_equal", ops.NotEqual, TIED, np.not_equal),
    named("less", ops.Less, TIED, np.less),
    named("less_equal", ops.LessEqual, TIED, np.less_equal),
    named("greater", ops.Greater, TIED, np.greater),
    named("greater_equal", ops.GreaterEqual, TIED, np.greater_equal),
    named("logical_and", ops.LogicalAnd, TRUTHS, np.logical_and),
    named("logical_or", ops.LogicalOr, TRUTHS, np.logical_or),
    named("logical_xor", ops.LogicalXor, TRUTHS, np.logical_xor),
    named("logical_not", ops.LogicalNot, TRUTHS[:1], np.logical_not),
    Case("select", [ops.Select(), ops.where, lambda c, x, y: x.where(c, y)], [TRUTHS[1], *PAIR], np.where),
    Case("bitwise_and", [ops.BitwiseAnd(), ops.bitwise_and, operator.and_], INTEGERS, np.bitwise_and),
    Case("bitwise_or", [ops.BitwiseOr(), ops.bitwise_or, operator.or_], INTEGERS, np.bitwise_or),
    Case("bitwise_xor", [ops.BitwiseXor(), ops.bitwise_xor, operator.xor], INTEGERS, np.bitwise_xor),
    named("bitwise_left_shift", ops.LeftShift, INTEGERS, np.left_shift),
    named("bitwise_right_shift", ops.RightShift, INTEGERS, np.right_shift),
    named("gcd", ops.Gcd, INTEGERS, np.gcd),
    named("lcm", ops.Lcm, INTEGERS, np.lcm),
    named("invert", ops.Invert, INTEGERS[:1], np.invert),
    named("population_count", ops.PopulationCount, INTEGERS[:1], np.bitwise_count),
    named("isnan", ops.IsNan, [ODD], np.isnan),
    named("isinf", ops.IsInf, [ODD], np.isinf),
    named("isfinite", ops.IsFinite, [ODD], np.isfinite),
    named("isposinf", None, [ODD], np.isposinf),
    named("isneginf", None, [ODD], np.isneginf),
    named("signbit", None, [ODD[1:]], np.signbit),
    named("copysign", None, PAIR, np.copysign),
    named("isclose", ops.IsClose, [ODD, ODD * np.float32(1 + 1e-6)], np.isclose),
    named("approximate_equal", ops.ApproximateEqual, TIED, np.equal),
    named("nextafter", ops.NextAfter, PAIR, np.nextafter, tolerance=0),
    named("fmax", ops.Fmax, [ODD, ODD[::-1]], np.fmax, no_gradient=STEP),
    named("fmin", ops.Fmin, [ODD, ODD[::-1]], np.fmin, no_gradient=STEP),
    named("nan_to_num", ops.NanToNum, [ODD], np.nan_to_num, no_gradient=STEP),
    Case("addn", [lambda *xs: ops.AddN()(xs), lambda *xs: ops.addn(list(xs))], [ANY] * 3, lambda *xs: sum(xs)),
    Case("squared-difference", ops.SquaredDifference(), PAIR, lambda x, y: (x - y) ** 2),
    Case("div-no-nan", lambda x, y: ops.DivNoNan()(x, y.clamp(0)), PAIR, lambda x, y: x / y * (y > 0)),
    Case("mul-no-nan", lambda x: ops.MulNoNan()(x, 0), [ODD], np.zeros(5), no_gradient=STEP),
    Case("xdivy", [ops.xdivy, ops.Xdivy()], [np.float32([0, 1]), np.float32([0, 2])], [0, 0.5], no_gradient=STEP),
    named("lerp", ops.Lerp, [*PAIR, UNIT], lambda x, y, w: x + w * (y - x)),
    named("addcmul", ops.Addcmul, [ANY, *PAIR, Random(())], lambda x, a, b, v: x + v * a * b),
    named("addcdiv", ops.Addcdiv, [ANY, *POSITIVES, Random(())], lambda x, a, b, v: x + v * a / b),
    Case("heaviside", lambda x, v: ops.heaviside(x.trunc(), v), PAIR, lambda x, v: np.heaviside(np.trunc(x), v)),
    named("ldexp", None, [ANY, INTEGERS[1]], np.ldexp),
    named("float_power", None, POSITIVES, np.float_power),
    Case("maximum-grad", ops.MaximumGrad(), [*TIED, np.ones(3, "f")], ([0, 0.5, 1], 1.5), no_gradient=STEP),
    Case("minimum-grad", ops.MinimumGrad(grad_y=False), [*TIED, np.ones(3, "f")], ([1, 0.5, 0], 0.0), no_gradient=STEP),
    named("real", ops.Real, [COMPLEX], np.real),
    named("imag", ops.Imag, [COMPLEX], np.imag),
    named("conj", ops.Conj, [COMPLEX], np.conj),
    named("angle", ops.Angle, [COMPLEX], np.angle),
    named("isreal", None, [COMPLEX], np.isreal),
    named("view_as_real", None, [COMPLEX], lambda z: z.view("f").reshape(-1, 2)),
    named("polar", ops.Polar, POSITIVES, lambda r, t: r * np.exp(1j * t)),
    Case("modulus", lambda x, y: ops.ComplexAbs()(ops.Complex()(x, y)), PAIR, np.hypot),
]

test_operators = table(CASES)


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (TypeError, "Sin", lambda: ops.Sin()(Tensor([1]))),
        (TypeError, "Erf", lambda: ops.Erf()(1.0)),
        (TypeError, "BitwiseAnd", lambda: Tensor(1.0) & Tensor(1.0)),
        (ValueError, "neither", lambda: ops.clamp(Tensor(1.0))),
        (TypeError, "clamp", lambda: ops.clamp(Tensor(1.0), "0")),
        (ValueError, "broadcast", lambda: ops.clamp(ops.ones(3), ops.ones(2))),
        (TypeError, "AddN", lambda: ops.addn(ops.ones(3))),
        (TypeError, "one type", lambda: ops.addn([Tensor(1), Tensor(1.0)])),
        (ValueError, "one shape", lambda: ops.addn([ops.ones(3), ops.ones(1)])),
        (ValueError, "one shape", lambda: ops.addn([])),
    ],
)
def test_bad_inputs_are_refused(error, words, call):
    with pytest.raises(error, match=words):
        call()
