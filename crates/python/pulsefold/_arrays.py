"""Simulating, downsampling and folding plain arrays of samples."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Samples = NDArray[np.float32]


def contiguous(samples: ArrayLike) -> Samples:
    """`samples` as the compiled functions take them. This copies only if it must."""
    return np.require(samples, np.float32, ["C", "A", "E"])


def generate_signal(
    nsamp: int,
    period: float,
    phi0: float = 0.5,
    ducy: float = 0.02,
    amplitude: float = 10.0,
    stdnoise: float = 1.0,
) -> NDArray[np.float64]:
    """Von Mises pulses every `period` samples, in white noise from NumPy's global generator.

    A pulse peaks at phase `phi0`, and its full width at half maximum is `ducy` periods. The
    squares of the pulses' samples add up to the square of `amplitude`, so that a perfect filter
    expects an S/N of `amplitude / stdnoise`.
    """
    if not (nsamp >= 1 and period > 0 and 0 < ducy <= 1):
        raise ValueError(
            "a signal needs a sample, a positive period and a ducy above 0 and up to 1, but there"
            f" are {nsamp} samples, the period is {period} samples and ducy is {ducy}"
        )
    # With this ratio of sines, the pulse has half its height at ducy / 2 from its peak.
    half_angle = np.pi * (np.arange(nsamp) / period - phi0)
    pulses: NDArray[np.float64] = np.exp2(
        -np.square(np.sin(half_angle) / math.sin(math.pi * ducy / 2))
    )
    pulses *= amplitude / np.sqrt(np.square(pulses).sum())
    if stdnoise > 0:
        pulses += np.random.normal(0.0, stdnoise, nsamp)
    return pulses


def sum_runs(values: NDArray[Any], length: float, count: int) -> Samples:
    """The sums of the first `count` runs of `length` rows. A row that is cut is shared in
    proportion."""
    edges = np.arange(count + 1) * length
    cut = np.minimum(edges.astype(np.intp), len(values) - 1)
    rest = (cut + 1 - edges).reshape((-1,) + (1,) * (values.ndim - 1))
    totals = np.cumsum(values, axis=0, dtype=np.float64)[cut] - rest * values[cut]
    return np.asarray(np.diff(totals, axis=0), np.float32)


def downsample(data: ArrayLike, factor: float) -> Samples:
    """The sums of runs of `factor` samples, which need not be a whole number."""
    samples = np.asarray(data, np.float32)
    if samples.ndim != 1:
        raise ValueError(f"the samples must have one dimension, not {samples.ndim}")
    if not 1 < factor <= len(samples):
        raise ValueError(
            f"factor is {factor}, but must be above 1 and at most the {len(samples)} samples"
        )
    return sum_runs(samples, factor, int(len(samples) / factor))


def fold(samples: Samples, tsamp: float, period: float, bins: int, subints: int | None) -> Samples:
    """What `TimeSeries.fold` returns."""
    if not 0 < period <= len(samples) * tsamp:
        raise ValueError(
            f"period is {period} s, but must be positive and fit into the"
            f" {len(samples) * tsamp} s of data"
        )
    if bins < 1 or period / bins <= tsamp:
        raise ValueError(
            f"bins is {bins}, but must be at least 1 and fewer than the {period / tsamp:g}"
            " samples in a period"
        )
    in_bin = period / bins / tsamp
    turns = max(1, int(len(samples) / in_bin) // bins)
    wanted = turns if subints is None else int(subints)
    if not 1 <= wanted <= turns:
        raise ValueError(
            f"subints is {subints}, but must be None or from 1 to the {turns} periods in the data"
        )
    rows = sum_runs(samples, in_bin, turns * bins).reshape(turns, bins)
    rows /= math.sqrt(turns * in_bin)
    if wanted < turns:
        rows = sum_runs(rows, turns / wanted, wanted)
    return rows[0] if wanted == 1 else rows
