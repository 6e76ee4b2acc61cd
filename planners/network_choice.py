"""Which network goes into the plans: the one that nnU-Net planned, or a paper's, with or without scSE blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

lazy import timm

from nnunet_ssl.errors import InputError
lazy from nnunet_ssl.networks.pvt import DEFAULT_ENCODER, REDUCTIONS, STRIDES
lazy from nnunet_ssl.networks.unets import STAGES

NETWORKS = {
    "planned": None,
    "rahp_unet": "nnunet_ssl.networks.unets.RAHPUNet",
    "scse_unet": "nnunet_ssl.networks.unets.SCSEUNet",
    "pvt": "nnunet_ssl.networks.pvt.PVTNetwork",
}
ATTENTIONS = ("none", "scse", "scse+")

Architecture = dict[str, Any]  # as in the plans


@dataclass(frozen=True)
class NetworkChoice:
    """None stands for the network's own default."""

    name: str = "planned"
    attention: str | None = None
    base_width: int | None = None
    encoder: str | None = None
    encoder_weights: str | None = None

    def __post_init__(self) -> None:
        if self.name != "pvt" and (self.encoder or self.encoder_weights):
            raise InputError("-encoder and -encoder_weights apply to -network pvt only.")

    def supports(self, dimensions: int) -> bool:
        return self.name != "pvt" or dimensions == 2

    def adapt(self, patch_size: Sequence[int], planned: Architecture) -> tuple[list[int], Architecture]:
        """Patch size and architecture for this choice, from those that nnU-Net planned."""
        patch, layout = [int(side) for side in patch_size], planned["arch_kwargs"]
        if self.name == "planned":
            if self.attention in (None, "none"):
                return patch, planned
            name = f"nnunet_ssl.networks.scse.{planned['network_class_name'].rpartition('.')[2]}WithSCSE"
            return patch, planned | {"network_class_name": name, "arch_kwargs": layout | {"attention": self.attention}}

        if self.name == "pvt":
            patch, arguments = self._pvt(patch)
        else:
            arguments = {key: layout[key][:STAGES] for key in ("strides", "kernel_sizes")}
        given = {"attention": self.attention, "base_width": self.base_width}
        arguments |= {key: value for key, value in given.items() if value is not None}
        return patch, {"network_class_name": NETWORKS[self.name], "arch_kwargs": arguments, "_kw_requires_import": []}

    def _pvt(self, patch: list[int]) -> tuple[list[int], dict[str, Any]]:
        encoder = self.encoder or DEFAULT_ENCODER
        if not timm.is_model(encoder):
            raise InputError(f"timm has no model {encoder!r}. timm.list_models() names those it has.")
        patch = [side + -side % REDUCTIONS[-1] for side in patch]
        arguments = {"strides": STRIDES, "encoder": encoder, "weights": self.encoder_weights or "pretrained"}
        if timm.get_pretrained_cfg_value(encoder.partition(".")[0], "fixed_input_size"):
            return patch, arguments | {"encoder_kwargs": {"img_size": patch}}
        return patch, arguments
