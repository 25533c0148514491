"""The S/N of every trial period and width."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._files import FileName
from ._metadata import Metadata

ARRAYS = ("widths", "periods", "foldbins", "snrs")


class Periodogram:
    """`snrs[ip, iw]` is the S/N of a boxcar of `widths[iw]` bins, in a profile of `foldbins[ip]`
    bins that is folded at `periods[ip]` seconds."""

    def __init__(
        self,
        widths: NDArray[np.int64],
        periods: NDArray[np.float64],
        foldbins: NDArray[np.uint32],
        snrs: NDArray[np.float32],
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        self.widths, self.periods, self.foldbins, self.snrs = widths, periods, foldbins, snrs
        self.metadata = metadata if isinstance(metadata, Metadata) else Metadata(metadata)

    @classmethod
    def from_npz(cls, fname: FileName) -> Periodogram:
        """Reads what `pulsefold search --periodogram` wrote."""
        with np.load(fname) as saved:
            if missing := [name for name in (*ARRAYS, "tobs", "dm") if name not in saved]:
                raise ValueError(f"{fname} lacks these parts of a periodogram: {missing}")
            dm = float(saved["dm"])
            metadata = {"tobs": float(saved["tobs"]), "dm": None if math.isnan(dm) else dm}
            return cls.from_dict({**saved, "metadata": metadata})

    @property
    def freqs(self) -> NDArray[np.float64]:
        """The trial frequencies in Hz, which decrease."""
        return 1.0 / self.periods

    @property
    def tobs(self) -> float:
        """The duration of the series in seconds."""
        if self.metadata["tobs"] is None:
            raise ValueError("the periodogram's metadata lack tobs, the duration of the series")
        return float(self.metadata["tobs"])

    def plot(self, iwidth: int | None = None) -> None:
        """Draws S/N against period on matplotlib's current axes: for the width with the index
        `iwidth`, or by default the best at each period."""
        from matplotlib import pyplot

        axes, is_best = pyplot.gca(), iwidth is None
        snrs = self.snrs.max(axis=1) if is_best else self.snrs[:, iwidth]
        axes.plot(self.periods, snrs, linewidth=0.7)
        axes.set(
            xlabel="Period (s)",
            ylabel="S/N",
            title="The best width" if is_best else f"A width of {self.widths[iwidth]} bins",
        )
        axes.margins(x=0)
        axes.grid(alpha=0.3)

    def display(
        self,
        iwidth: int | None = None,
        figsize: tuple[float, float] = (20, 5),
        dpi: float = 100,
    ) -> None:
        """Shows `plot` in a new figure."""
        from matplotlib import pyplot

        pyplot.figure(figsize=figsize, dpi=dpi, layout="tight")
        self.plot(iwidth)
        pyplot.show()

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*ARRAYS, "metadata")}

    @classmethod
    def from_dict(cls, items: Mapping[str, Any]) -> Periodogram:
        return cls(**{name: items[name] for name in (*ARRAYS, "metadata")})
