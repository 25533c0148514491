"""The contents of a search's `candidate_0000.json`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import Samples


@dataclass(eq=False)
class Candidate:
    """A folded candidate, as `load_json` returns it."""

    params: dict[str, Any]
    """Its period, DM, S/N and so on."""
    tsmeta: dict[str, Any]
    """The metadata of the series in which it is strongest."""
    peaks: Any
    """A pandas `DataFrame` of its peaks."""
    subints: Samples
    """The fold, with a row for each part of the observation."""

    @property
    def profile(self) -> Samples:
        """The sum of the rows of `subints`."""
        profile: Samples = np.atleast_2d(self.subints).sum(axis=0)
        return profile

    @property
    def dm_curve(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The DMs that have a peak, and the best S/N at each."""
        best = self.peaks.groupby("dm")["snr"].max()
        return best.index.to_numpy(), best.to_numpy()

    def to_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_dict(cls, items: Mapping[str, Any]) -> Candidate:
        return cls(*(items[field.name] for field in fields(cls)))
