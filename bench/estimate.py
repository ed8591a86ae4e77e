"""A robust centre of a few noisy values, with an interval that assumes only symmetric noise."""

import dataclasses
import itertools
import math
import statistics
from collections.abc import Sequence

CONFIDENCE = 0.9


@dataclasses.dataclass
class Estimate:
    value: float
    low: float  # infinite when there are too few values for an interval
    high: float

    def verdict(self, lowest: float, highest: float) -> str:
        """Whether the value is in a range, with a ? if the interval allows the other answer."""
        if lowest <= self.value <= highest:
            return "yes" if lowest <= self.low and self.high <= highest else "yes?"
        return "NO" if self.high < lowest or self.low > highest else "NO?"

    def text(self) -> str:
        if math.isinf(self.low):
            return f"{self.value:.1f}"
        return f"{self.value:.1f} ({self.low:.1f} to {self.high:.1f})"


def rank_sums_in_tail(count: int) -> int:
    """How many of the smallest values of Wilcoxon's signed-rank sum fit in one tail."""
    ways = [1]
    for rank in range(1, count + 1):
        ways = [a + b for a, b in zip(ways + [0] * rank, [0] * rank + ways)]
    tail = (1 - CONFIDENCE) / 2
    return sum(total / 2**count <= tail for total in itertools.accumulate(ways))


def estimate(values: Sequence[float]) -> Estimate:
    """The Hodges-Lehmann estimate: the median of the means of all pairs."""
    means = sorted((a + b) / 2 for a, b in itertools.combinations_with_replacement(values, 2))
    tail = rank_sums_in_tail(len(values))
    if not tail:
        return Estimate(statistics.median(means), -math.inf, math.inf)
    return Estimate(statistics.median(means), means[tail - 1], means[-tail])
