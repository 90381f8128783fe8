"""Fits the polynomials of the inline math functions, and prints src/loop/math/coefficients.hpp.

Each is a weighted minimax fit by Lawson's iteration, in 60-digit arithmetic. Needs mpmath.
"""

from collections.abc import Callable
from typing import Any

from mpmath import mp

mp.dps = 60
Real = Any  # mpmath ships no types.
Curve = Callable[[Real], Real]


def minimax(rows: list[list[Real]], targets: list[Real], steps: int = 12) -> list[Real]:
    """The c that makes the largest of |row . c - target| small."""
    weights = [mp.mpf(1)] * len(rows)
    columns = list(zip(*rows, strict=True))
    for _ in range(steps):
        weighted = [[w * v for w, v in zip(weights, column, strict=True)] for column in columns]
        normal = mp.matrix([[mp.fdot(a, b) for b in columns] for a in weighted])
        solution = list(mp.lu_solve(normal, [mp.fdot(a, targets) for a in weighted]))
        errors = [abs(mp.fdot(row, solution) - t) for row, t in zip(rows, targets, strict=True)]
        largest = max(errors)
        weights = [w * (e / largest + 1e-3) for w, e in zip(weights, errors, strict=True)]
    return solution


def points(low: Real, high: Real, count: int = 120) -> list[Real]:
    return [low + (high - low) * (1 - mp.cos(mp.pi * (i + 0.5) / count)) / 2 for i in range(count)]


def polynomial(curve: Curve, weight: Curve, low: Real, high: Real, terms: int) -> list[Real]:
    xs = points(low, high)
    return minimax([[weight(x) * x**k for k in range(terms)] for x in xs], [weight(x) * curve(x) for x in xs])


def odd_tail(function: Curve) -> Curve:
    """P such that function(x) = x + x^3 P(x^2)."""
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def tanh_rational(limit: float) -> tuple[list[Real], list[Real]]:
    """P and Q of degree 4, both starting at 1, such that tanh(x) = x P(x^2) / Q(x^2)."""
    xs = points(0, limit)
    denominator = [mp.mpf(1)]
    for _ in range(6):
        rows, targets = [], []
        for x in xs:
            ratio = mp.tanh(x) / x
            weight = 1 / (ratio * mp.polyval(denominator[::-1], x * x))
            powers = [weight * x ** (2 * k) for k in range(1, 5)]
            rows.append(powers + [-ratio * p for p in powers])
            targets.append(weight * (ratio - 1))
        solution = minimax(rows, targets)
        denominator = [mp.mpf(1), *solution[4:]]
    return [mp.mpf(1), *solution[:4]], denominator


def numbers(values: list[Real]) -> str:
    return "{" + ", ".join(repr(float(value)) for value in values) + "}"


def print_pair(name: str, formula: str, single: list[Real], double: list[Real]) -> None:
    print(f"/// {formula}\ninline const Polynomial {name}{{{numbers(single)}, {numbers(double)}}};\n")


def fit(
    name: str, formula: str, curve: Curve, weight: Curve, span: tuple[Real, Real], terms: tuple[int, int]
) -> None:
    print_pair(name, formula, *(polynomial(curve, weight, *span, count) for count in terms))


def main() -> None:
    print("// Written by tools/fit_polynomials.py.\n#pragma once\n\n#include <vector>\n")
    print("namespace ferrule::loop::math {\n\n/// Coefficients from the constant term up.")
    print("struct Polynomial {\n  std::vector<double> f32;\n  std::vector<double> f64;\n};\n")
    fit(
        "kExp",
        "exp(r) = 1 + r + r^2 P(r), for |r| <= log(2)/2",
        lambda r: (mp.expm1(r) - r) / r**2,
        abs,
        (-0.3467, 0.3467),
        (6, 11),
    )
    atanh = odd_tail(mp.atanh)
    fit("kAtanh", "atanh(s) = s + s^3 P(s^2), for |s| <= 3 - 2 sqrt(2)", atanh, abs, (0, 0.0295), (3, 7))
    fine = polynomial(lambda z: (atanh(z) - mp.mpf(1) / 3) / z, lambda z: z * z, 0, 0.0295, 8)
    print_pair("kAtanhFine", "atanh(s) = s + s^3/3 + s^5 P(s^2), likewise, to 68 bits", [], fine)
    fit("kSin", "sin(r) = r + r^3 P(r^2), for |r| <= 0.8", odd_tail(mp.sin), abs, (0, 0.64), (3, 6))
    fit(
        "kCos",
        "cos(r) = 1 + r^2 P(r^2), likewise",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        abs,
        (0, 0.64),
        (4, 7),
    )
    fit("kAtan", "atan(t) = t + t^3 P(t^2), for |t| <= 1", odd_tail(mp.atan), abs, (0, 1), (9, 20))
    fit(
        "kErfNear",
        "erf(x) = x + x P(x^2), for |x| <= 1",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda _: 1,
        (0, 1),
        (7, 13),
    )
    far = [
        polynomial(lambda t: mp.log(mp.erfc(1 + t)), lambda t: mp.erfc(1 + t), 0, top, terms)
        for top, terms in ((3, 7), (5, 18))
    ]
    print_pair("kErfFar", "erf(1 + t) = 1 - exp(P(t)), for t from 0 to 3 in f32 and to 5 in f64", *far)
    numerator, denominator = tanh_rational(8.7)
    print_pair("kTanhNumerator", "tanh(x) = x P(x^2) / Q(x^2), for |x| <= 8.7", numerator, [])
    print_pair("kTanhDenominator", "That Q.", denominator, [])
    print("}  // namespace ferrule::loop::math")


if __name__ == "__main__":
    main()
