"""Exact binomial bounds (Clopper and Pearson's) and Fisher's test. SciPy has both, but is too heavy for a gate."""

import math
from decimal import Decimal
from typing import Final

_SLACK: Final = 1e-12
"""So that a bound which is met exactly is not lost to rounding."""


def _log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)


def _at_least(passed: int, tried: int, rate: float) -> float:
    """The chance of this many passes or more, for a true rate between 0 and 1."""
    if passed <= 0:
        return 1.0
    reach = int(10 * math.sqrt(tried)) + 10  # terms further from the mean are below any float's precision
    low, high = max(passed, int(tried * rate) - reach), min(tried, max(passed, int(tried * rate)) + reach)
    hit, miss = math.log(rate), math.log1p(-rate)
    return math.fsum(math.exp(_log_choose(tried, k) + k * hit + (tried - k) * miss) for k in range(low, high + 1))


def lower_bound(passed: int, tried: int, confidence: float) -> float:
    """One-sided."""
    low, high = 0.0, 1.0
    for _ in range(45 if passed else 0):
        middle = (low + high) / 2
        low, high = (middle, high) if _at_least(passed, tried, middle) < 1 - confidence else (low, middle)
    return low


def interval(passed: int, tried: int) -> tuple[float, float]:
    """Two-sided, at 95%."""
    return lower_bound(passed, tried, 0.975), 1 - lower_bound(tried - passed, tried, 0.975)


def meets(passed: int, tried: int, rate: float, confidence: float | None) -> bool:
    if confidence is None:
        return passed >= Decimal(repr(rate)) * tried
    return _at_least(passed, tried, rate) <= (1 - confidence) * (1 + _SLACK)


def tries_needed(rate: float, confidence: float) -> int:
    """The fewest that can show a rate, which they do only if all pass."""
    return max(1, math.ceil(math.log1p(-confidence) / math.log(rate) - _SLACK))


def chance_of_fall(before: tuple[int, int], after: tuple[int, int]) -> float:
    """How often so few later passes would come about if nothing had changed. Each pair is (passed, tried)."""
    passed, tried = before[0] + after[0], before[1] + after[1]
    ways = (
        _log_choose(after[1], k) + _log_choose(before[1], passed - k)
        for k in range(max(0, passed - before[1]), after[0] + 1)
    )
    return min(1.0, math.fsum(math.exp(way - _log_choose(tried, passed)) for way in ways))
