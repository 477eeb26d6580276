#!/usr/bin/env python3
"""Fits the approximations behind Hilo's elementary functions, and prints them as a C header.

    pip install mpmath
    tools/fit_polynomials.py > src/compile/math/coefficients.h

Each fit nearly minimizes the largest error that it causes in the finished function. It is weighted
least squares on a grid, reweighted by Lawson's rule; a denominator is linearized about its last
value, as in Loeb's method. The coefficients are then rounded one at a time, and those not yet
rounded make up for each rounding.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from mpmath import mp

Real = Any  # mpmath has no type annotations
Function = Callable[[Real], Real]

mp.dps = 80
PRECISIONS = (24, 53)  # of f32 and f64; every pair below is in this order
GRID_POINTS = 160
ITERATIONS = 24


@dataclass(frozen=True)
class Fit:
    """Approximates `function` from `low` to `high`.

    An error of e in the fit must cause a relative error of e * weight(x) in the finished function.
    """

    name: str
    formula: str
    function: Function
    weight: Function
    low: Real
    high: tuple[Real, Real]
    terms: tuple[int, int]


@dataclass(frozen=True)
class BentLine:
    """Approximates `function` from 0 to `high` as function(0) + x * (slope + N(x) / D(x)).

    With a slope that leaves the quotient small, its rounding errors hardly reach the result.
    """

    name: str
    formula: str
    function: Function
    slope: Real
    high: tuple[Real, Real]
    terms: tuple[tuple[int, int], tuple[int, int]]  # of N, and of D after its leading 1


def rounded(x: Real, precision: int) -> Real:
    with mp.workprec(precision):
        return +mp.mpf(x)


def grid(low: Real, high: Real) -> list[Real]:
    """Chebyshev's points, on a logarithmic scale so that long ranges are dense at their start."""
    span = mp.log1p(high - low)
    angles = (mp.pi * (i + 0.5) / GRID_POINTS for i in range(GRID_POINTS))
    return [low + mp.expm1(span * (1 - mp.cos(angle)) / 2) for angle in angles]


def horner(coefficients: Sequence[Real], x: Real) -> Real:
    total = mp.zero
    for c in reversed(coefficients):
        total = total * x + c
    return total


def solve(gram: list[list[Real]], fixed: Sequence[Real] = ()) -> list[Real]:
    """Solves normal equations, whose last column is their right side, given the first unknowns."""
    k = len(fixed)
    matrix = mp.matrix([row[k:-1] for row in gram[k:]])
    right = mp.matrix([row[-1] - mp.fdot(row[:k], fixed) for row in gram[k:]])
    return [*fixed, *mp.lu_solve(matrix, right)]


def minimax(
    points: Sequence[tuple[Real, Real, Real]], above: int, below: int, precision: int
) -> tuple[list[Real], list[Real], Real]:
    """Fits a quotient to (x, value, weight). Returns its two parts, and its largest error."""
    # An unknown is (whether it is in the denominator, its power). Low powers are rounded first.
    unknowns = [(False, p) for p in range(above)] + [(True, p + 1) for p in range(below)]
    unknowns.sort(key=lambda unknown: unknown[1])
    columns = [[x**p * (-y if under else 1) for x, y, _ in points] for under, p in unknowns]
    columns.append([y for _, y, _ in points])

    def parts(solution: Sequence[Real]) -> tuple[list[Real], list[Real]]:
        pairs = list(zip(solution, unknowns, strict=True))
        return [c for c, u in pairs if not u[0]], [mp.one] + [c for c, u in pairs if u[0]]

    def errors(n: Sequence[Real], d: Sequence[Real]) -> list[Real]:
        return [abs((horner(n, x) / horner(d, x) - y) * w) for x, y, w in points]

    emphasis = [mp.one] * len(points)
    denominator = [mp.one]
    for iteration in range(ITERATIONS):
        scales = [
            e * (w / horner(denominator, x)) ** 2
            for e, (x, _, w) in zip(emphasis, points, strict=True)
        ]
        weighted = [[s * v for s, v in zip(scales, c, strict=True)] for c in columns[:-1]]
        gram = [[mp.fdot(row, column) for column in columns] for row in weighted]
        numerator, denominator = parts(solve(gram))
        if iteration >= ITERATIONS // 4:  # by now the denominator has settled
            misses = errors(numerator, denominator)
            emphasis = [e * miss for e, miss in zip(emphasis, misses, strict=True)]

    fixed: list[Real] = []
    for i in range(len(unknowns)):
        fixed.append(rounded(solve(gram, fixed)[i], precision))
    numerator, denominator = parts(fixed)
    roots = mp.polyroots(denominator[::-1], maxsteps=500, extraprec=500)
    if any(mp.im(root) == 0 and 0 <= mp.re(root) <= 2 * points[-1][0] for root in roots):
        raise ArithmeticError("a denominator has a zero in or near its range")
    return numerator, denominator, max(errors(numerator, denominator))


def literal(x: Real) -> str:
    fraction, exponent = float(x).hex().split("p")
    return f"{fraction.rstrip('0').rstrip('.')}p{exponent}"


def series(numbers: Sequence[Real]) -> str:
    rows = (", ".join(map(literal, numbers[i : i + 3])) for i in range(0, len(numbers), 3))
    return f"{{{len(numbers)}, {{" + ",\n          ".join(rows) + "}}"


def print_table(kind: str, name: str, comment: str, entries: Sequence[str]) -> None:
    print(f"\n// {comment}\nstatic const {kind} k{name}[2] = {{")
    print("".join(f"    {entry},\n" for entry in entries) + "};")


def describe(formula: str, errors: Sequence[Real]) -> str:
    single, double = (float(mp.log(error, 2)) for error in errors)
    return f"{formula}\n// Relative error: 2^{single:.1f}, 2^{double:.1f}."


def print_fit(fit: Fit) -> None:
    entries, errors = [], []
    for precision, high, terms in zip(PRECISIONS, fit.high, fit.terms, strict=True):
        points = [(x, fit.function(x), fit.weight(x)) for x in grid(fit.low, high)]
        polynomial, _, error = minimax(points, terms, 0, precision)
        entries.append(series(polynomial))
        errors.append(error)
    print_table("series", fit.name, describe(fit.formula, errors), entries)


def print_bent_line(line: BentLine) -> None:
    entries, errors = [], []
    start = line.function(mp.mpf(10) ** -40)
    for precision, high, terms in zip(PRECISIONS, line.high, line.terms, strict=True):
        slope = rounded(line.slope, precision)
        values = [(x, line.function(x)) for x in grid(0, high)]
        points = [(x, (y - start) / x - slope, x / y) for x, y in values]
        numerator, denominator, error = minimax(points, *terms, precision)
        ends = f"{literal(rounded(start, precision))}, {literal(slope)}"
        entries.append(f"{{{ends},\n     {series(numerator)},\n     {series(denominator)}}}")
        errors.append(error)
    print_table("rational_fit", line.name, describe(line.formula, errors), entries)


def print_constant(
    name: str, comment: str, value: Real, count: int, spare: tuple[int, int]
) -> None:
    """A constant as a sum of `count` floats, of which the first ends in `spare` zero bits."""
    entries = []
    for precision, zeros in zip(PRECISIONS, spare, strict=True):
        pieces = [rounded(value, precision - zeros)]
        while len(pieces) < count:
            pieces.append(rounded(value - sum(pieces), precision))
        entries.append(series(pieces))
    print_table("series", name, comment, entries)


def of_root(function: Function) -> Function:
    return lambda square: function(mp.sqrt(square))


def exp_rest(r: Real) -> Real:
    return (mp.expm1(r) - r) / r**2


def log_rest(s: Real) -> Real:
    return 2 * (mp.atanh(s) - s) / s**3


def stirling_lgamma(x: Real) -> Real:
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def erf_inv_ratio(w: Real) -> Real:
    return mp.erfinv(mp.sqrt(-mp.expm1(-w))) ** 2 / w


EXP_REACH = mp.mpf("0.347")  # ln(2) / 2, and the error of the reduction
LOG_REACH = (3 - 2 * mp.sqrt(2)) ** 2
ANGLE_REACH = mp.mpf("0.79") ** 2  # pi / 4, and the error of the reduction
STIRLING_FROM = 8
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)

FITS = (
    Fit(
        "Exp",
        "exp(r) = 1 + r + r^2 P(r), for |r| up to ln(2) / 2.",
        exp_rest,
        lambda r: r**2 / mp.exp(r),
        -EXP_REACH,
        (EXP_REACH, EXP_REACH),
        (5, 10),
    ),
    Fit(
        "Expm1",
        "expm1(r) = r + r^2 P(r), for |r| up to ln(2) / 2.",
        exp_rest,
        lambda r: r**2 / mp.expm1(r),
        -EXP_REACH,
        (EXP_REACH, EXP_REACH),
        (6, 11),
    ),
    Fit(
        "Tanh",
        "expm1(2r) / 2 = r + r^2 P(r), for |r| up to ln(2) / 4.",
        lambda r: 2 * exp_rest(2 * r),
        lambda r: 2 * r**2 / mp.expm1(2 * r),
        -EXP_REACH / 2,
        (EXP_REACH / 2, EXP_REACH / 2),
        (5, 11),
    ),
    Fit(
        "Log",
        "log((1 + s) / (1 - s)) = 2s + s^3 P(s^2), for |s| up to 3 - 2 sqrt(2).",
        of_root(log_rest),
        lambda z: z / 2,
        0,
        (LOG_REACH, LOG_REACH),
        (3, 7),
    ),
    Fit(
        "PreciseLog",
        "The same, as 2s + s^3 (2/3 + s^2 P(s^2)).",
        of_root(lambda s: (log_rest(s) - mp.mpf(2) / 3) / s**2),
        lambda z: z**2 / 2,
        0,
        (LOG_REACH, LOG_REACH),
        (3, 7),
    ),
    Fit(
        "Sin",
        "sin(r) = r + r^3 P(r^2), for |r| up to 0.79.",
        of_root(lambda r: (mp.sin(r) - r) / r**3),
        of_root(lambda r: r**3 / mp.sin(r)),
        0,
        (ANGLE_REACH, ANGLE_REACH),
        (3, 6),
    ),
    Fit(
        "Cos",
        "cos(r) = 1 + r^2 P(r^2), for |r| up to 0.79.",
        of_root(lambda r: (mp.cos(r) - 1) / r**2),
        of_root(lambda r: r**2 / mp.cos(r)),
        0,
        (ANGLE_REACH, ANGLE_REACH),
        (4, 7),
    ),
    Fit(
        "Atan",
        "atan(t) = t + t^3 P(t^2), for |t| up to 1.",
        of_root(lambda t: (mp.atan(t) - t) / t**3),
        of_root(lambda t: t**3 / mp.atan(t)),
        0,
        (1, 1),
        (9, 20),
    ),
    Fit(
        "Erf",
        "erf(x) = x + x P(x^2), for |x| up to 1.",
        of_root(lambda x: mp.erf(x) / x - 1),
        of_root(lambda x: x / mp.erf(x)),
        0,
        (1, 1),
        (7, 12),
    ),
    Fit(
        "StirlingLgamma",
        "lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x, from x = 8.",
        of_root(lambda v: stirling_lgamma(1 / v)),
        of_root(lambda v: v / mp.loggamma(1 / v)),
        0,
        (STIRLING_FROM**-2, STIRLING_FROM**-2),
        (2, 5),
    ),
    Fit(
        "StirlingDigamma",
        "digamma(x) = log(x) - 1 / (2x) + P(1 / x^2) / x^2, from x = 8.",
        of_root(lambda v: (mp.digamma(1 / v) + mp.log(v) + v / 2) / v**2),
        of_root(lambda v: v**2 / mp.digamma(1 / v)),
        0,
        (STIRLING_FROM**-2, STIRLING_FROM**-2),
        (2, 6),
    ),
)

BENT_LINES = (
    BentLine(
        "Erfc",
        "erfc(x) = exp(-x^2) / L(x), from 0 until that underflows.",
        lambda x: mp.exp(-(x**2)) / mp.erfc(x),
        mp.sqrt(mp.pi),
        (10.1, 27.3),
        ((4, 4), (10, 10)),
    ),
    BentLine(
        "ErfInv",
        "erf_inv(x)^2 = w L(w), where w = -log(1 - x^2).",
        erf_inv_ratio,
        0,
        (16, 36.1),
        ((4, 5), (14, 14)),
    ),
    BentLine(
        "Lgamma",
        "lgamma(1 + t) = t (t - 1) / L(t), for t from 0 to 7.",
        lambda t: t * (t - 1) / mp.loggamma(1 + t),
        0.45,
        (STIRLING_FROM - 1, STIRLING_FROM - 1),
        ((5, 4), (10, 9)),
    ),
    BentLine(
        "Digamma",
        "digamma(1 + t) = (1 + t - root) / L(t), for t from 0 to 7.",
        lambda t: (1 + t - DIGAMMA_ROOT) / mp.digamma(1 + t),
        0.35,
        (STIRLING_FROM - 1, STIRLING_FROM - 1),
        ((4, 4), (9, 8)),
    ),
)

PREAMBLE = """\
// Generated by tools/fit_polynomials.py; do not edit. Each table has an entry for f32, then f64.
#ifndef HILO_COMPILE_MATH_COEFFICIENTS_H
#define HILO_COMPILE_MATH_COEFFICIENTS_H

#include "compile/math/polynomial.h"

// clang-format off"""


def main() -> None:
    print(PREAMBLE)
    print_constant("Ln2", "ln(2); any exponent times its first part is exact.", mp.ln2, 2, (8, 11))
    print_constant(
        "Log2E", "1 / ln(2); its first part has half the digits.", 1 / mp.ln2, 2, (12, 27)
    )
    print_constant("HalfPi", "pi / 2, in parts.", mp.pi / 2, 3, (0, 0))
    print_constant("TwoThirds", "2 / 3, in parts.", mp.mpf(2) / 3, 2, (0, 0))
    print_constant(
        "DigammaRoot", "The positive root of digamma, less 1.", DIGAMMA_ROOT - 1, 2, (0, 0)
    )
    for fit in FITS:
        print_fit(fit)
    for line in BENT_LINES:
        print_bent_line(line)
    print("// clang-format on\n\n#endif")


if __name__ == "__main__":
    main()
