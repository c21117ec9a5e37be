"""Generates families of matmul inputs that stress split-precision kernels, and measures the error of a product."""

import numpy as np


def generate_float32_operands(name, m, k, n):
    """Return float32 operands A (m×k) and B (k×n) of the input family `name`."""
    rng = np.random.default_rng(k)

    def generate_scales(shape, max_exponent):
        return 10.0 ** rng.uniform(-max_exponent, max_exponent, shape)

    a, b = rng.standard_normal((m, k)), rng.standard_normal((k, n))
    k_scales = generate_scales(k, 22)
    first_dominant_scales = np.where(np.arange(k) == 0, 1, 1e-9)
    disjoint_scales = np.r_[1e15, np.full(k, 1e-20)][:k] * (np.arange(k) < k - 1)  # large values multiply only zeros
    a, b = {
        "normal": lambda: (a, b),
        "positive": lambda: (rng.random((m, k)), rng.random((k, n))),
        "near one": lambda: (1 + rng.random((m, k)) / 64, 2 - rng.random((k, n)) / 64),
        "constant": lambda: (np.repeat(rng.random((m, 1)), k, 1), np.repeat(rng.random((1, n)), k, 0)),
        "scaled lines": lambda: (a * generate_scales((m, 1), 15), b * generate_scales(n, 15)),
        "huge by tiny": lambda: (a * 1e30, b * 1e-30),
        "subnormal input": lambda: (a * 1e-41, b * 1e30),
        "subnormal results": lambda: (a * 1e-21, b * 1e-21),
        "wide rows": lambda: (a * np.exp(4 * rng.standard_normal((m, k))), b * np.exp(4 * rng.standard_normal((k, n)))),
        "scaled inner": lambda: (a * k_scales, b / k_scales[:, None]),
        "large meets zero": lambda: (a * first_dominant_scales, b * (first_dominant_scales != 1)[:, None]),
        "triangular": lambda: (np.triu(a), np.triu(b)),
        "sparse": lambda: (a * (rng.random((m, k)) < 0.02), b * (rng.random((k, n)) < 0.02)),
        "identity": lambda: (a, np.eye(k, n)),
        "fading": lambda: (np.exp(-400 * (np.linspace(0, 1, m)[:, None] - np.linspace(0, 1, k)) ** 2), b),
        "underflowing terms": lambda: (
            a * np.where(first_dominant_scales == 1, 1e6, 1e-36),
            b * (first_dominant_scales != 1)[:, None] * 1e30,
        ),
        "underflowing products": lambda: (a * disjoint_scales, b * disjoint_scales[::-1, None]),
    }[name]()
    return a.astype("f4"), b.astype("f4")


# The route that each float32 family must take, or None if the split safety analysis allows several.
EXPECTED_ROUTES = {
    **dict.fromkeys(["normal", "positive", "near one", "constant", "huge by tiny"], "f16x2"),
    **dict.fromkeys(["subnormal input", "subnormal results"], "f16x2"),
    **dict.fromkeys(["wide rows", "scaled inner", "large meets zero", "fading"], "bf16x3"),
    **dict.fromkeys(["underflowing terms", "underflowing products"], "register"),
    **dict.fromkeys(["scaled lines", "triangular", "sparse", "identity"]),
}


def generate_float64_operands(name, m, k, n):
    """Return float64 operands A (m×k) and B (k×n) of the input family `name`."""
    rng = np.random.default_rng(k)

    def generate_scales(shape, max_exponent):
        return 2.0 ** rng.integers(-max_exponent, max_exponent, shape)

    a, b = rng.standard_normal((m, k)), rng.standard_normal((k, n))
    k_scales, paired_indices = generate_scales(k, 200), np.arange(k) // 2 * 2
    return {
        "normal": lambda: (a, b),
        "positive": lambda: (rng.random((m, k)), rng.random((k, n))),
        "constant": lambda: (np.repeat(rng.random((m, 1)), k, 1), np.repeat(rng.random((1, n)), k, 0)),
        "scaled lines": lambda: (a * generate_scales((m, 1), 400), b * generate_scales(n, 400)),
        "heavy tails": lambda: (a * np.exp(rng.standard_normal((m, k))), b * np.exp(rng.standard_normal((k, n)))),
        "cancellation": lambda: (a[:, paired_indices] * (-1) ** np.arange(k), b[paired_indices] * (1 + 1e-13 * b)),
        "some zeros": lambda: (a * (rng.random((m, k)) < 0.9), b * (rng.random((k, n)) < 0.9)),
        "whole numbers": lambda: (np.rint(a * 1000), np.triu(np.rint(b * 1000))),
        "identity": lambda: (a, np.eye(k, n)),
        "triangular": lambda: (np.triu(a), np.triu(b)),
        "wide rows": lambda: (a * generate_scales((m, k), 200), b * generate_scales((k, n), 200)),
        "scaled inner": lambda: (a * k_scales, b / k_scales[:, None]),
        "subnormal input": lambda: (a * 1e-310, b * 1e300),
        "subnormal results": lambda: (a * 1e-160, b * 1e-160),
        "near overflow": lambda: (a * 1e307, b * 1e-3),
    }[name]()


# Whether each float64 family must take the residues route, or None if the safety analysis allows either.
EXPECTS_RESIDUES = {
    **dict.fromkeys(["normal", "positive", "constant", "scaled lines", "heavy tails", "cancellation"], True),
    **dict.fromkeys(["some zeros", "whole numbers", "identity"], True),
    "triangular": None,
    **dict.fromkeys(["wide rows", "scaled inner", "subnormal input", "subnormal results", "near overflow"], False),
}


def add_imaginary_parts(a, b):
    """Return complex operands whose imaginary parts are the real parts with random signs."""
    rng = np.random.default_rng(0)
    return tuple(
        operand + 1j * rng.choice([-1, 1], operand.shape).astype(operand.dtype) * operand for operand in (a, b)
    )


def insert_special_values(a, b):
    """Insert, in place, a NaN in each operand, and infinities that multiply infinity, zero and near-zero values."""
    a[1, 2], a[2, [2, 3]], a[-1, -1], a[4, 5] = np.inf, (-np.inf, np.inf), np.nan, 0
    b[2, :4], b[5, -1], b[0, 6] = (np.inf, 0, 1e-44, -1e-20), -np.inf, np.nan
    return a, b


def compute_max_error(actual, a, b):
    """Return the maximum of |C - exact| / (|A||B|) in epsilons. Assert that non-finite values match the reference."""
    epsilon = float(np.finfo(a.dtype).eps)
    reference_dtype = np.promote_types(a.dtype, np.longdouble if epsilon < 1e-10 else float)
    with np.errstate(invalid="ignore"):
        a, b = a.astype(reference_dtype), b.astype(reference_dtype)
        exact, magnitude = a @ b, abs(a) @ abs(b)
        error, is_measurable = abs(actual - exact), np.isfinite(exact) & (magnitude > 0)
    np.testing.assert_array_equal(actual[~is_measurable], exact[~is_measurable])
    return float((error[is_measurable] / magnitude[is_measurable]).max(initial=0)) / epsilon


def compute_error_bound(baseline_result, a, b):
    """Return the error bound in epsilons, where `baseline_result` was computed without splitting."""
    return max(8, 2 * compute_max_error(baseline_result, a, b))
