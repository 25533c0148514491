"""The periodogram of one time series."""

import warnings
from dataclasses import dataclass

import numpy as np

from . import _native
from ._arrays import Samples, contiguous
from ._periodogram import Periodogram
from ._series import TimeSeries

MOST_THREADS = 4096


@dataclass(frozen=True)
class Settings:
    """What decides a periodogram, as the compiled functions take it."""

    period_min: float
    period_max: float
    bins_min: int
    bins_max: int
    ducy_max: float
    wtsp: float
    rmed_width: float
    rmed_minpts: int


def running_median(deredden: bool, width: float, minpts: int) -> tuple[float, int]:
    """The engine always subtracts a running median. One of a single point, which is wider than any
    series, is a constant and changes no S/N."""
    return (width, minpts) if deredden else (1e12, 1)


def levels_of(samples: Samples) -> tuple[float, float] | None:
    """The lowest and the highest sample, or None if the samples are all equal or not all finite."""
    low, high = float(samples.min()), float(samples.max())
    return (low, high) if -np.inf < low < high < np.inf else None


def ffa_search(
    tseries: TimeSeries,
    period_min: float = 1.0,
    period_max: float = 30.0,
    fpmin: int = 8,
    bins_min: int = 240,
    bins_max: int = 260,
    ducy_max: float = 0.2,
    wtsp: float = 1.5,
    deredden: bool = True,
    rmed_width: float = 4.0,
    rmed_minpts: int = 101,
    already_normalised: bool = False,
    *,
    threads: int = 1,
) -> tuple[TimeSeries, Periodogram]:
    """Searches a series on the CPU. Returns it as it was searched, and its periodogram.

    A series that is constant, or holds a NaN or an infinity, gives a RuntimeWarning and an S/N of
    NaN everywhere, so that a dead channel does not end a loop.

    Args:
        period_min, period_max: The range of trial periods, in seconds.
        fpmin: Has no effect, as in riptide 0.3.1.
        bins_min, bins_max: The range of bins in a profile. A tenth more for `bins_max` works well.
        ducy_max: The widest boxcar, as a fraction of `bins_min`.
        wtsp: The ratio between successive boxcar widths.
        deredden: Whether `TimeSeries.deredden(rmed_width, rmed_minpts)` is applied first.
        already_normalised: Whether the noise is taken to have a variance of 1, and not measured.
        threads: The threads that share the work. They change no number.
    """
    if not isinstance(tseries, TimeSeries):
        raise TypeError(f"ffa_search takes a pulsefold.TimeSeries, not {type(tseries)}")
    if not 1 <= threads <= MOST_THREADS:
        raise ValueError(f"threads is {threads}, but must be from 1 to {MOST_THREADS}")
    median = running_median(deredden, rmed_width, rmed_minpts)
    settings = Settings(period_min, period_max, bins_min, bins_max, ducy_max, wtsp, *median)
    samples = contiguous(tseries.data)
    levels = levels_of(samples)
    widths, periods, foldbins, snrs = _native.periodogram(
        samples, tseries.tsamp, levels or (0.0, 1.0), settings, threads
    )
    # The engine has taken these two steps in integers, on a copy of its own.
    with np.errstate(invalid="ignore"):
        if deredden:
            tseries = tseries.deredden(rmed_width, rmed_minpts)
        if not already_normalised:
            tseries = tseries.normalise()
    if levels is None:
        message = "the series is constant or not finite, so every S/N is NaN"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        snrs.fill(np.nan)
    elif already_normalised:
        # The engine divides by the standard deviation in any case.
        snrs *= tseries.data.std(dtype=np.float64)
    snrs = snrs.reshape(len(periods), len(widths))
    return tseries, Periodogram(widths.astype(np.int64), periods, foldbins, snrs, tseries.metadata)
