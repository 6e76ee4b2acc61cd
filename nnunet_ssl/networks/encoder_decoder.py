"""The form in which trainers expect a network: an encoder that returns skips, and a decoder made of stages."""

from collections.abc import Iterable, Sequence

from torch import Tensor, nn
from torch.nn.functional import interpolate


class EncoderDecoder(nn.Module):
    def __init__(self, encoder: nn.Module, decoder: Decoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder

    def forward(self, images: Tensor) -> Tensor | list[Tensor]:
        return self.decoder(self.encoder(images))


class Decoder(nn.Module):
    """Each stage joins the features so far with the next finer skip; `head` turns the last into full-size logits.

    None of the papers supervises deeper levels, so with `deep_supervision` the list holds those logits alone.
    """

    def __init__(self, stages: Iterable[nn.Module], head: nn.Module, deep_supervision: bool) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stages)
        self.seg_layers = nn.ModuleList([head])  # the name by which -pretrained_weights leaves a layer out
        self.deep_supervision = deep_supervision

    def features(self, skips: Sequence[Tensor], stages: int) -> Tensor:
        """The feature map after the first `stages`, coarse to fine."""
        features = skips[-1]
        for index in range(stages):
            features = self.stages[index](features, skips[-index - 2])
        return features

    def forward(self, skips: Sequence[Tensor]) -> Tensor | list[Tensor]:
        logits = self.seg_layers[0](self.features(skips, len(self.stages)))
        return [logits] if self.deep_supervision else logits


def enlarged(coarse: Tensor, like: Tensor) -> Tensor:
    """`coarse`, linearly interpolated to the size and number type of `like`."""
    mode = "bilinear" if coarse.ndim == 4 else "trilinear"
    return interpolate(coarse, like.shape[2:], mode=mode).to(like.dtype)
