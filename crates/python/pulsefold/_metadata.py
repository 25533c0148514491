"""What is known of an observation."""

import pprint
from collections.abc import Mapping
from typing import Any


class Metadata(dict[str, Any]):
    """A header as a dictionary. These keys are always there, and None if unknown: `source_name`,
    `skycoord` (astropy's `SkyCoord`), `dm` in pc/cm^3, `mjd`, `tobs` in seconds and `fname`."""

    def __init__(self, items: Mapping[str, Any] | None = None) -> None:
        always = ("source_name", "skycoord", "dm", "mjd", "tobs", "fname")
        super().__init__(dict.fromkeys(always))
        self.update(items or {})

    def to_dict(self) -> dict[str, Any]:
        return dict(self)

    @classmethod
    def from_dict(cls, items: Mapping[str, Any]) -> "Metadata":
        return cls(items)

    def __repr__(self) -> str:
        return "Metadata " + pprint.pformat(self.to_dict())


def sky_position(ra: float, dec: float, frame: str = "icrs") -> Any:
    """The `SkyCoord` at these coordinates in degrees."""
    from astropy import coordinates  # type: ignore[import-untyped]

    return coordinates.SkyCoord(ra, dec, unit="deg", frame=frame)
