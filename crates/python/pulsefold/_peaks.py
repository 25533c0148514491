"""Picking the peaks of a periodogram, by the rules of docs/mathematics.md#peaks.

The engine applies the same rules to integers while it searches. These apply to any arrays, which
the caller may have loaded or changed.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._periodogram import Periodogram

Floats = NDArray[np.float64]

# The interquartile range of normal noise, in standard deviations.
NORMAL_IQR = 1.349


class Peak(NamedTuple):
    """The best S/N in a run of neighbouring periods, at one width."""

    period: float
    """In seconds."""
    freq: float
    """In Hz."""
    width: int
    """In bins."""
    ducy: float
    """The width as a fraction of the period."""
    iw: int
    """The index into the periodogram's `widths`."""
    ip: int
    """The index into its `periods`."""
    snr: float
    dm: float | None

    def summary_dict(self) -> dict[str, Any]:
        """The values that are columns of `peaks.csv`."""
        columns = ["period", "freq", "dm", "width", "ducy", "snr"]
        return {column: getattr(self, column) for column in columns}


def make_peak(
    period: float, width: int, bins: int, iw: int, ip: int, snr: float, dm: float | None
) -> Peak:
    return Peak(period, 1 / period, width, width / bins, iw, ip, snr, dm)


def best_first(peaks: list[Peak]) -> list[Peak]:
    return sorted(peaks, key=lambda peak: -peak.snr)


def quantile(ordered: NDArray[Any], share: float) -> Floats:
    """The quantile of each sorted row. Sorting is several times as fast as `numpy.quantile`."""
    place = share * (ordered.shape[1] - 1)
    below, above = (ordered[:, whole(place)].astype(float) for whole in (math.floor, math.ceil))
    values: Floats = below + (above - below) * (place % 1)
    return values


def segments(values: NDArray[Any], count: int) -> NDArray[Any]:
    """`count` equal runs of `values` as rows, each sorted. The remainder is left out."""
    return np.sort(values[: len(values) // count * count].reshape(count, -1))


def find_peaks(
    pgram: Periodogram,
    smin: float = 6.0,
    segwidth: float = 5.0,
    nstd: float = 6.0,
    minseg: int = 10,
    polydeg: int = 2,
    clrad: float = 0.1,
) -> tuple[list[Peak], dict[int, Floats]]:
    """The peaks of every width, best first, and for the index of each width its threshold as a
    polynomial in log frequency, for `numpy.polyval`. With T the duration of the series:

    Args:
        smin: A peak is above this S/N, and above the threshold.
        segwidth: The level of the S/N is measured in segments of this many times 1 / T.
        nstd: The threshold lies this many standard deviations above the segments' medians.
        minseg: With fewer segments than this, the threshold is `smin`.
        polydeg: The degree of the polynomial.
        clrad: Points that are no further apart in frequency than this over T are one peak.
    """
    if not (segwidth > 0 and clrad >= 0 and polydeg >= 0) or math.isnan(smin + nstd):
        raise ValueError(
            "segwidth must be positive, clrad and polydeg not negative, and smin and nstd numbers"
        )
    freqs, tobs, dm = pgram.freqs, pgram.tobs, pgram.metadata["dm"]
    if pgram.snrs.shape != (len(freqs), len(pgram.widths)) or len(freqs) == 0:
        raise ValueError("snrs must have a row for each period, and a column for each width")
    count = math.ceil(abs(freqs[0] - freqs[-1]) / (segwidth / tobs))
    has_fit = max(minseg, 1) <= count <= len(freqs)
    centres = np.log(quantile(segments(freqs, count), 0.5)) if has_fit else None

    peaks, thresholds = [], {}
    for iw, snrs in enumerate(np.ascontiguousarray(pgram.snrs.T)):
        thresholds[iw] = np.array([smin], float)
        if centres is not None:
            ordered = segments(snrs, count)
            low, median, high = (quantile(ordered, share) for share in (0.25, 0.5, 0.75))
            levels = median + nstd * (high - low) / NORMAL_IQR
            known = np.isfinite(levels)
            if known.any():
                thresholds[iw] = np.polyfit(centres[known], levels[known], polydeg)

        above = np.flatnonzero(snrs > smin)
        above = above[snrs[above] > np.polyval(thresholds[iw], np.log(freqs[above]))]
        above = above[np.argsort(-freqs[above], kind="stable")]
        breaks = np.flatnonzero(-np.diff(freqs[above]) > clrad / tobs) + 1
        for chain in filter(len, np.split(above, breaks)):
            ip = int(chain[snrs[chain].argmax()])
            place = float(pgram.periods[ip]), int(pgram.widths[iw]), int(pgram.foldbins[ip])
            peaks.append(make_peak(*place, iw, ip, float(snrs[ip]), dm))
    return best_first(peaks), thresholds
