"""What methods and augmentation need to know about the data."""

from dataclasses import dataclass

from nnunet_ssl.losses.label_space import LabelSpace
from nnunet_ssl.settings.training import TrainingSettings


@dataclass(frozen=True)
class Task:
    labels: LabelSpace
    patch_size: tuple[int, ...]
    image_channels: int = 1
    prior_channels: int = 0  # the cascade's earlier prediction, one-hot, after the image's channels
    masked_channels: tuple[int, ...] = ()  # zero outside nnU-Net's non-zero mask
    is_rgb: bool = False
    has_thick_slices: bool = False
    batch_dice: bool = True
    largest_rotation: float = 0  # nnU-Net's for this patch size, in radians
    mirror_axes: tuple[int, ...] = ()
    largest_hue_shift: float = TrainingSettings.strong_hue

    @property
    def input_channels(self) -> int:
        return self.image_channels + self.prior_channels

    @property
    def fine_axes(self) -> tuple[int, ...]:
        """The spatial axes that may be rotated, scaled and blurred."""
        return tuple(range(int(self.has_thick_slices), len(self.patch_size)))
