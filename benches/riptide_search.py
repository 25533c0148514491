"""riptide's search of the data of sensitivity.py, with the cleaning that it leaves to its user."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import riptide  # type: ignore
from harness import DISPERSION
from numpy.typing import NDArray

Samples = NDArray[np.float32]

# The shape of `simulate --beam small`.
NSAMPLES, TSAMP = 2**16, 0.004
FREQS = 1582.0 - 6.25 * np.arange(64)
SECOND = 256
# Peaks are kept from this S/N, which is below any threshold that the calibration gives.
SMIN = 4.5


def robust_scores(values: Samples) -> Samples:
    """The distance of each value from the median, in robust standard deviations."""
    offsets = values - np.median(values)
    scores: Samples = offsets / (1.4826 * np.median(np.abs(offsets)))
    return scores


def clean(channels: Samples) -> Samples:
    """Levels the bandpass, drops bad channels, and takes out undispersed bursts."""
    channels = channels / np.median(channels[:, ::16], axis=1, keepdims=True) - 1
    own = channels - np.median(channels, axis=0)
    bad = np.zeros(len(channels), bool)
    for width in (1, 16, SECOND):
        spread = own.reshape(len(channels), -1, width).mean(axis=2).std(axis=1)
        bad |= robust_scores(spread) > 5
    channels[bad] = 0
    band = channels[~bad].mean(axis=0)
    baseline = riptide.fast_running_median(band, 4 * SECOND + 1, 101)
    bursts = np.zeros(len(band), bool)
    for width in (1, 4, 16):
        means = np.where(bursts, 0, band - baseline).reshape(-1, width).mean(axis=1)
        bursts |= np.repeat(robust_scores(means) > 5, width)
    channels[np.ix_(~bad, bursts)] = baseline[bursts]
    return channels


def without_mains(series: Samples) -> Samples:
    """Zeroes 0.1 Hz on each side of four harmonics of 50 and 60 Hz, and of their aliases."""
    spectrum, freqs = np.fft.rfft(series), np.fft.rfftfreq(len(series), TSAMP)
    for hz in (mains * number for mains in (50, 60) for number in (1, 2, 3, 4)):
        alias = abs(hz - round(hz * TSAMP) / TSAMP)
        spectrum[np.abs(freqs - alias) < 0.1 * hz / 50] = 0
    return np.fft.irfft(spectrum, len(series)).astype(np.float32)


def trials(path: Path, dms: Sequence[float]) -> Iterator[tuple[float, Samples]]:
    """Each DM and its series. The samples are the end of the file."""
    if path.suffix == ".tim":
        yield 0.0, np.frombuffer(path.read_bytes()[-4 * NSAMPLES :], np.float32).copy()
        return
    stored = np.frombuffer(path.read_bytes()[-len(FREQS) * NSAMPLES :], np.uint8)
    channels = clean(stored.reshape(NSAMPLES, -1).T.astype(np.float32, order="C"))
    sweep = DISPERSION * (FREQS**-2 - FREQS[0] ** -2) / TSAMP
    length = NSAMPLES - round(max(dms) * sweep[-1])
    # The Fourier transform is quick only if the length has small factors.
    length -= length % 256
    for dm in dms:
        series = np.zeros(length, np.float32)
        for channel, delay in zip(channels, np.rint(dm * sweep).astype(int), strict=True):
            series += channel[delay : delay + length]
        yield dm, without_mains(series)


def search(
    path: Path, dms: Sequence[float], medians: Sequence[float], nstds: Sequence[float]
) -> dict[str, list[tuple[float, float, float]]]:
    """The S/N, period and DM of every peak, for each running median and each `nstd`."""
    found: dict[str, list[tuple[float, float, float]]] = {}
    for dm, samples in trials(path, dms):
        series = riptide.TimeSeries.from_numpy_array(samples, TSAMP)
        for median in medians:
            _, periodogram = riptide.ffa_search(
                series,
                period_min=0.5,
                period_max=20.0,
                bins_min=60,
                bins_max=65,
                ducy_max=0.3,
                # riptide needs an odd number of samples in a short window.
                rmed_width=(round(median / TSAMP) | 1) * TSAMP,
            )
            for nstd in nstds:
                peaks, _ = riptide.find_peaks(periodogram, smin=SMIN, nstd=nstd)
                setting = f"`rmed_width` {median:g}, `nstd` {nstd:g}"
                found.setdefault(setting, []).extend(
                    (peak.snr, peak.period, dm) for peak in peaks
                )
    return found
