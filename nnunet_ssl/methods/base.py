"""What a method is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor, nn

from nnunet_ssl.augment.views import Batch
from nnunet_ssl.losses.segmentation import SegmentationLoss
from nnunet_ssl.losses.target import Target
from nnunet_ssl.networks.segmenter import Segmenter
from nnunet_ssl.task import Task

NewNetwork = Callable[[], Segmenter]
Terms = dict[str, Tensor]


@dataclass
class Notes:
    """What a method shows of a step besides its losses. Nothing here changes a weight."""

    values: dict[str, Tensor] = field(default_factory=dict)
    pseudo_labels: Target | None = None  # on the weak view; also guides the sampling of unlabelled patches
    heat_maps: dict[str, Tensor] = field(default_factory=dict)  # (batch, 1, *any size), over the weak view


@dataclass(frozen=True)
class NoSettings:
    pass


class Method(nn.Module, ABC):
    """Networks and their loss for one batch. `class X(Method, name="x")` gives its `Settings` the keys `x.*`.

    A method never reads a tensor's value in Python (no `.item()`, no `if tensor`), so that its step can be replayed.
    """

    registry: ClassVar[dict[str, type[Method]]] = {}
    Settings: ClassVar[type] = NoSettings
    uses_unlabeled: ClassVar[bool] = True
    warps_weak_view: bool = True  # else it is only mirrored
    step_cost: ClassVar[float] = 2  # roughly, in supervised steps; shapes the learning rate under `minutes`

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            Method.registry[name] = cls

    def __init__(self, new_network: NewNetwork, task: Task, settings: Any) -> None:
        super().__init__()
        self.task = task
        self.settings = settings
        self.student = new_network()
        self.supervised_loss = SegmentationLoss(task.labels, batch_dice=task.batch_dice)

    @property
    def deployed(self) -> Segmenter:
        """The network that predicts after training."""
        return self.student

    @property
    def segmenters(self) -> list[Segmenter]:
        """All networks, teachers included."""
        return [module for module in self.modules() if isinstance(module, Segmenter)]

    @abstractmethod
    def losses(self, batch: Batch, notes: Notes) -> Iterator[Terms]:
        """Yield named, weighted terms; the loss is their sum.

        Each yield is back-propagated at once, which frees its activations. Later terms may use earlier results
        only detached.
        """

    def terms(self, batch: Batch, notes: Notes) -> Iterator[Terms]:
        """`losses`; or, for a batch with no unlabelled patches, the student's supervised loss."""
        if self._awaits_unlabeled(batch):
            yield {"supervised": self.supervised_loss(self.student(batch.labeled), batch.target)}
        else:
            yield from self.losses(batch, notes)

    def waiting(self, batch: Batch) -> list[Segmenter]:
        """The networks that learn, but not from this batch. They take the student's weights, which costs no pass."""
        if not self._awaits_unlabeled(batch):
            return []
        others = [network for network in self.segmenters if network is not self.student]
        return [network for network in others if any(weight.requires_grad for weight in network.parameters())]

    def after_step(self) -> None:
        """Runs after the weights have changed."""

    def _awaits_unlabeled(self, batch: Batch) -> bool:
        return self.uses_unlabeled and not len(batch.weak)
