"""Fits the polynomials of the special functions, and prints src/library/special_coefficients.hpp.

Each is a Chebyshev series, cut where the rest is below the type's rounding error. Needs mpmath.
"""

from collections.abc import Callable
from typing import Any

from mpmath import mp

mp.dps = 50
Real = Any  # mpmath ships no types.
Curve = Callable[[Real], Real]
NODES = 48


def series(curve: Curve, low: float, high: float, center: float, bits: int) -> list[Real]:
    """Coefficients of the powers of x - center, for a relative error of 2^-bits from low to high."""
    middle, radius = (mp.mpf(low) + high) / 2, (mp.mpf(high) - low) / 2
    angles = [mp.pi * (i + 0.5) / NODES for i in range(NODES)]
    values = [curve(middle + radius * mp.cos(angle)) for angle in angles]
    weights = [2 * mp.fdot(values, [mp.cos(k * angle) for angle in angles]) / NODES for k in range(NODES)]
    weights[0] /= 2
    allowed = min(abs(value) for value in values) / 2**bits
    count = next(k for k in range(NODES - 4) if sum(abs(weight) for weight in weights[k:]) < allowed)
    shift = (center - middle) / radius
    total = [mp.mpf(0)] * count
    # Starting from T(-1) = T(1), the usual recurrence also gives T(1).
    previous, current = [shift, 1 / radius] + [0] * count, [mp.mpf(1)] + [0] * (count + 1)
    for weight in weights[:count]:
        total = [t + weight * c for t, c in zip(total, current, strict=False)]
        terms = zip(current, [0, *current], previous, strict=False)
        previous, current = current, [2 * (shift * c + lower / radius) - p for c, lower, p in terms]
    return total


def fit(name: str, formula: str, curve: Curve, low: float, high: float, center: float = 0) -> None:
    lists = [
        "{" + ", ".join(repr(float(c)) for c in series(curve, low, high, center, bits)) + "}"
        for bits in (24, 54)
    ]
    print(f"/// {formula}\ninline const Fit {name}{{{center}, {', '.join(lists)}}};\n")


def scaled_erfc(t: Real) -> Real:
    x = 3 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def erf_inv_ratio(w: Real) -> Real:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def stirling_rest(z: Real) -> Real:
    x = 1 / mp.sqrt(z)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def digamma_rest(z: Real) -> Real:
    x = 1 / mp.sqrt(z)
    return (mp.log(x) - 0.5 / x - mp.digamma(x)) / z


def main() -> None:
    print("// Written by tools/fit_special_functions.py.\n#pragma once\n\n#include <vector>\n")
    print("namespace ferrule::library {\n")
    print("/// Coefficients of the powers of `x - center`, from the constant term up.")
    print("struct Fit {\n  double center;\n  std::vector<double> f32;\n  std::vector<double> f64;\n};\n")
    fit("kErfc", "erfc(x) = exp(-x^2) P((x-3)/(x+3)) / (1+2x), for x from 0 to 28", scaled_erfc, -1, 0.81)
    fit("kErfInvNear", "erf_inv(x) = x P(w), for w = -log(1-x^2) up to 6.25", erf_inv_ratio, 0, 6.25, 3.125)
    for name, low, high, center in (("kErfInvFar", 2.5, 4.125, 3.25), ("kErfInvFarthest", 4.125, 6.125, 5)):
        formula = f"erf_inv(x) = x P(sqrt(w)), for sqrt(w) from {low} to {high}"
        fit(name, formula, lambda s: erf_inv_ratio(s * s), low, high, center)
    fit("kLogGammaNear", "lgamma(2+u) = u P(u), for |u| <= 1/2", lambda u: mp.loggamma(2 + u) / u, -0.5, 0.5)
    fit(
        "kLogGammaFar",
        "What Stirling's formula leaves of lgamma(x) is P(1/x^2)/x, for x >= 7.5",
        stirling_rest,
        0,
        1 / 56,
    )
    root = mp.findroot(mp.digamma, 1.5) - 1
    fit(
        "kDigammaNear",
        "digamma(1+u) = (u - root) P(u), for u from 0 to 1",
        lambda u: mp.digamma(1 + u) / (u - root),
        0,
        1,
        0.5,
    )
    high = mp.floor(root * 2**24) / 2**24
    print(f"/// That root, as a sum.\nconstexpr double kDigammaRootHigh = {float(high)!r};")
    print(f"constexpr double kDigammaRootLow = {float(root - high)!r};\n")
    fit("kDigammaFar", "digamma(x) = log(x) - 1/(2x) - P(1/x^2)/x^2, for x >= 8", digamma_rest, 0, 1 / 64)
    fit(
        "kBesselI1Near",
        "I1(x) = x P(x^2), for |x| <= 10",
        lambda z: mp.besseli(1, mp.sqrt(z)) / mp.sqrt(z),
        0,
        100,
    )
    fit(
        "kBesselI1Far",
        "I1(x) = exp(x) P(1/x) / sqrt(x), for x >= 10",
        lambda t: mp.besseli(1, 1 / t) * mp.exp(-1 / t) / mp.sqrt(t),
        0,
        0.1,
        0.046875,
    )
    terms = ", ".join(repr(float(mp.bernoulli(2 * k) / mp.factorial(2 * k))) for k in range(1, 11))
    print(f"/// B(2k)/(2k)!, from k = 1.\ninline const std::vector<double> kEulerMaclaurin{{{terms}}};\n")
    print("}  // namespace ferrule::library")


if __name__ == "__main__":
    main()
