"""A dedispersed time series."""

from __future__ import annotations

import math
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _arrays, _native
from ._arrays import Samples
from ._files import FileName, read_presto, read_sigproc
from ._metadata import Metadata


def checked_tsamp(tsamp: float) -> float:
    if not 0 < float(tsamp) < math.inf:
        raise ValueError(f"tsamp is {tsamp}, but must be a positive number of seconds")
    return float(tsamp)


class TimeSeries:
    """Samples that are `tsamp` seconds apart, and their `metadata`.

    An array of float32 is shared with the caller unless `copy` is true. A method that takes
    `inplace` returns a new series, or else changes this one and returns None.
    """

    def __init__(
        self,
        data: ArrayLike,
        tsamp: float,
        metadata: Mapping[str, Any] | None = None,
        copy: bool = False,
    ) -> None:
        self._data = np.array(data, np.float32) if copy else np.asarray(data, np.float32)
        if self._data.ndim != 1 or self._data.size == 0:
            raise ValueError(
                f"a time series is one row of samples, but the shape is {self._data.shape}"
            )
        self._tsamp = checked_tsamp(tsamp)
        self.metadata = Metadata({**(metadata or {}), "tobs": self.length})

    @classmethod
    def from_numpy_array(cls, array: ArrayLike, tsamp: float, copy: bool = False) -> TimeSeries:
        """The series of the samples in `array`."""
        return cls(array, tsamp, copy=copy)

    @classmethod
    def from_npy_file(cls, fname: FileName, tsamp: float) -> TimeSeries:
        """Reads what `numpy.save` wrote."""
        return cls(np.load(fname), tsamp)

    @classmethod
    def from_binary(
        cls, fname: FileName, tsamp: float, dtype: DTypeLike = np.float32
    ) -> TimeSeries:
        """Reads a file that holds nothing but samples of type `dtype`."""
        return cls(np.fromfile(fname, np.uint8).view(dtype), tsamp)

    @classmethod
    def from_presto_inf(cls, fname: FileName) -> TimeSeries:
        """Reads a PRESTO `.inf` and the whole `.dat` beside it, padding included."""
        samples, header = read_presto(fname)
        return cls(samples, header["tsamp"], header)

    @classmethod
    def from_sigproc(
        cls, fname: FileName, extra_keys: Mapping[str, type] | None = None
    ) -> TimeSeries:
        """Reads a SIGPROC `.tim`. A keyword that is not standard enters the metadata if
        `extra_keys` gives its type."""
        samples, header = read_sigproc(fname, extra_keys or {})
        return cls(samples, header["tsamp"], header)

    @classmethod
    def generate(
        cls,
        length: float,
        tsamp: float,
        period: float,
        phi0: float = 0.5,
        ducy: float = 0.02,
        amplitude: float = 10.0,
        stdnoise: float = 1.0,
    ) -> TimeSeries:
        """Simulates a pulsar as `generate_signal` does, with `length` and `period` in seconds."""
        nsamp = round(length / checked_tsamp(tsamp))
        samples = _arrays.generate_signal(nsamp, period / tsamp, phi0, ducy, amplitude, stdnoise)
        signal = {
            "shape": "Von Mises",
            "period": period,
            "initial_phase": phi0,
            "duty_cycle": ducy,
        }
        header = {f"signal_{name}": value for name, value in signal.items()}
        return cls(samples, tsamp, {"source_name": "fake", **header})

    @property
    def data(self) -> Samples:
        """The samples."""
        return self._data

    @property
    def tsamp(self) -> float:
        """The seconds between samples."""
        return self._tsamp

    @property
    def nsamp(self) -> int:
        """The number of samples."""
        return len(self._data)

    @property
    def length(self) -> float:
        """The duration in seconds."""
        return len(self._data) * self._tsamp

    @property
    def tobs(self) -> float:
        """The same as `length`."""
        return self.length

    def copy(self) -> TimeSeries:
        """A series that shares nothing with this one."""
        return deepcopy(self)

    @overload
    def normalise(self, inplace: Literal[False] = False) -> TimeSeries: ...
    @overload
    def normalise(self, inplace: bool) -> TimeSeries | None: ...
    def normalise(self, inplace: bool = False) -> TimeSeries | None:
        """Scales the samples to a mean of 0 and a variance of 1."""
        values = self._data.astype(np.float64)
        values -= values.mean()
        values /= np.sqrt(np.einsum("i,i", values, values) / len(values))
        return self._with(values.astype(np.float32), self._tsamp, inplace)

    @overload
    def deredden(
        self, width: float, minpts: int = 101, inplace: Literal[False] = False
    ) -> TimeSeries: ...
    @overload
    def deredden(
        self, width: float, minpts: int = 101, inplace: bool = False
    ) -> TimeSeries | None: ...
    def deredden(self, width: float, minpts: int = 101, inplace: bool = False) -> TimeSeries | None:
        """Subtracts a running median over `width` seconds. To save time it is the median of
        `minpts` averages, if the width holds enough samples for that."""
        rest = _native.deredden(_arrays.contiguous(self._data), self._tsamp, width, minpts)
        if inplace:
            # As in riptide, an array that is shared with the caller changes too.
            self._data[:] = rest
            return None
        return TimeSeries(rest, self._tsamp, self.metadata)

    @overload
    def downsample(self, factor: float, inplace: Literal[False] = False) -> TimeSeries: ...
    @overload
    def downsample(self, factor: float, inplace: bool) -> TimeSeries | None: ...
    def downsample(self, factor: float, inplace: bool = False) -> TimeSeries | None:
        """Sums runs of `factor` samples, which need not be a whole number."""
        return self._with(_arrays.downsample(self._data, factor), self._tsamp * factor, inplace)

    def fold(self, period: float, bins: int, subints: int | None = None) -> Samples:
        """Folds at `period` seconds into `subints` rows of `bins` bins, or by default into a row
        for each period. A single row is returned with one dimension.

        The scale is such that the sum of the rows has about the noise of one sample.
        """
        return _arrays.fold(self._data, self._tsamp, period, bins, subints)

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("data", "tsamp", "metadata")}

    @classmethod
    def from_dict(cls, items: Mapping[str, Any]) -> TimeSeries:
        return cls(items["data"], items["tsamp"], items["metadata"])

    def __repr__(self) -> str:
        return f"<TimeSeries of {self.nsamp} samples, {self.tsamp:g} s apart: {self.length:g} s>"

    def _with(self, data: Samples, tsamp: float, inplace: bool) -> TimeSeries | None:
        if not inplace:
            return TimeSeries(data, tsamp, self.metadata)
        self._data, self._tsamp = data, tsamp
        self.metadata["tobs"] = self.length
        return None
