"""Where an image's voxels lie in the patient."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nnunet_ssl.images.faults import FileFault, times

SHEAR_TOLERANCE = 5e-5  # ITK refuses a NIfTI matrix from about twice this
VOXEL_TOLERANCE = 0.1  # how far apart, in voxels, two grids that count as one may lie at any corner


@dataclass(frozen=True, eq=False)
class Geometry:
    shape: tuple[int, ...]  # (z, y, x); z is 1 for a 2D image
    affine: np.ndarray | None = None  # index (x, y, z, 1) to millimetres in LPS; None if the format has no geometry
    flat: bool = False  # a 2D image

    @property
    def spacing(self) -> tuple[float, ...]:
        """Millimetres along (z, y, x), or (y, x) for a 2D image. Ones if the format has no geometry."""
        lengths = np.ones(3) if self.affine is None else np.linalg.norm(self.affine[:3, :3], axis=0)
        return tuple(lengths[::-1].tolist()[self.flat :])

    @property
    def orientation(self) -> str:
        """The side of the patient that x, y and z run towards, such as LPS; empty for a 2D image."""
        if self.affine is None or self.flat:
            return ""
        axes = self.affine[:3, :3].T
        return "".join(("RL", "AP", "IS")[row][int(axis[row] > 0)] for axis in axes for row in [abs(axis).argmax()])

    def describe(self) -> str:
        size = times(self.shape[self.flat :][::-1])
        if self.affine is None:
            return size
        origin = ", ".join(f"{value + 0:.1f}" for value in self.affine[:3, 3])
        return f"{size} at {times(self.spacing[::-1])} mm, {self.orientation or '2D'}, origin ({origin})"

    def coincides(self, other: Geometry) -> bool:
        """Whether equal indices mean the same place. Without a geometry on both sides, the shapes decide."""
        if self.shape != other.shape or self.affine is None or other.affine is None:
            return self.shape == other.shape
        steps = _whole_steps(self, other)
        return steps is not None and np.array_equal(steps, np.eye(4))


def is_sheared(affine: np.ndarray) -> bool:
    axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return not np.allclose(axes.T @ axes, np.eye(3), rtol=0, atol=SHEAR_TOLERANCE)


def align(
    file: Path, voxels: np.ndarray, own: Geometry, image: Geometry, *, pad: bool = False, trust_image: bool = False
) -> tuple[np.ndarray, str]:
    """Put `voxels` (channel, z, y, x) on the grid of `image`, and say what that took; nothing is interpolated.

    Axes are flipped and swapped only if both headers then describe the same voxels. `pad` also takes a part of the
    grid, as some editors save masks. `trust_image` settles any other disagreement between equal shapes by index.
    """
    if own.coincides(image):
        return voxels, ""
    if (steps := _whole_steps(own, image)) is not None:
        order = abs(steps[:3, :3]).argmax(1)  # for each axis of the image, the file's axis along it
        signs = steps[range(3), order]
        sizes = np.array(own.shape[::-1])[order]
        starts = steps[:3, 3] - (signs < 0) * (sizes - 1)
        margins = np.stack([starts, image.shape[::-1] - starts - sizes], axis=1)[::-1]
        # A smaller grid at the same origin proves nothing: resizing a mask and keeping its header gives that too.
        if not margins.any() or (pad and steps[:3, 3].any() and (margins >= 0).all()):
            turned = np.flip(voxels.transpose(0, *(3 - order[::-1])), tuple(3 - np.flatnonzero(signs < 0)))
            if margins.any():
                return np.pad(turned, [(0, 0), *margins]), "It covers a part of its image; the rest is background."
            return turned, "Its axes run differently from its image's; it was reoriented, as both headers prove."
    if trust_image and own.shape == image.shape:
        return voxels, "Its header disagrees with its image's; it was given the image's geometry."
    raise mismatch(file, own, image)


def mismatch(file: Path, own: Geometry, image: Geometry) -> FileFault:
    remedy = "Export it on the image's grid."
    if own.shape != image.shape or own.affine is None or image.affine is None:
        what = "size"
    else:
        remedy += " If only its header is wrong, convert with --trust-image-geometry and look at the overlays."
        if not np.allclose(own.spacing[-2:], image.spacing[-2:]) or not np.allclose(own.spacing[0], image.spacing[0]):
            what = "spacing"
        else:
            what = "origin" if np.allclose(own.affine[:3, :2], image.affine[:3, :2], atol=1e-4) else "direction"
            what = what if own.orientation == image.orientation else "direction"
    return FileFault(file, f"Its {what} differs from its image's: {own.describe()} against {image.describe()}.", remedy)


def _whole_steps(own: Geometry, other: Geometry) -> np.ndarray | None:
    """The map from `own` indices to `other`'s, if it only flips, swaps and shifts by whole voxels."""
    if own.affine is None or other.affine is None:
        return None
    exact = np.linalg.solve(other.affine, own.affine)
    if own.shape[0] == other.shape[0] == 1:  # a single slice has no meaningful thickness or height
        exact[2] = exact[:, 2] = 0, 0, 1, 0
    steps = np.rint(exact).astype(int)
    drift = abs(exact - steps)[:3] @ [*own.shape[::-1], 1]
    is_permutation = np.array_equal(steps[:3, :3].T @ steps[:3, :3], np.eye(3))
    return steps if is_permutation and drift.max() <= VOXEL_TOLERANCE else None
