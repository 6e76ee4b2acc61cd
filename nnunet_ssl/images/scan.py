"""An image or a mask in memory."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nnunet_ssl.images.geometry import Geometry


@dataclass(frozen=True, eq=False)
class Scan:
    voxels: np.ndarray  # (channel, z, y, x), in the file's own number type
    geometry: Geometry
    plain: bool = False  # nnU-Net reads the file just as we did, so a copy of it will do
    notes: tuple[str, ...] = ()  # what was odd about the file, and how it was read
    palette: dict[int, tuple[int, ...]] = field(default_factory=dict)  # the colours of a mask read by index

    @staticmethod
    def stack(scans: Sequence[Scan]) -> Scan:
        """The channels of all `scans` that have the first one's shape, with its geometry."""
        alike = [scan.voxels for scan in scans if scan.geometry.shape == scans[0].geometry.shape]
        return scans[0] if len(scans) == 1 else Scan(np.concatenate(alike), scans[0].geometry)

    @property
    def array(self) -> np.ndarray:
        """The first channel, (z, y, x), or (y, x) for a 2D image."""
        return self.voxels[0, 0] if self.geometry.flat else self.voxels[0]

    @property
    def spacing(self) -> tuple[float, ...]:
        """Millimetres along the axes of `array`; ones for a photograph, whose `geometry.affine` is None."""
        return self.geometry.spacing

    def digest(self) -> str:
        """Equal for equal voxels, whatever their name, format, number type and axis order. Empty if constant."""
        voxels = self.voxels
        if voxels.min() == voxels.max():
            return ""
        orientation = self.geometry.orientation[::-1]
        sides = [
            next((1 + axis for axis, to in enumerate(orientation) if to in ends), 0) for ends in ("SI", "PA", "LR")
        ]
        if all(sides):
            flipped = tuple(1 + axis for axis, to in enumerate(orientation) if to in "RAI")
            voxels = np.flip(voxels, flipped).transpose(0, *sides)
        content = hashlib.sha256(str(voxels.shape).encode())
        for channel in voxels:
            for plane in channel:
                content.update(np.ascontiguousarray(plane, np.float32).data)
        return content.hexdigest()
