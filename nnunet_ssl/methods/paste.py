"""One student learns an averaged teacher's probabilities, on views that are turned, jittered and pasted into."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from nnunet_ssl.augment.appearance import strong_appearance
from nnunet_ssl.augment.cutmix import cutmix_boxes, partners, paste
from nnunet_ssl.augment.draw import chance
from nnunet_ssl.augment.views import Batch, turned
from nnunet_ssl.losses.segmentation import SegmentationLoss
from nnunet_ssl.losses.target import Target
from nnunet_ssl.methods.base import NewNetwork, Notes, Terms
from nnunet_ssl.methods.teacher_student import TeacherSettings, TeacherStudent
from nnunet_ssl.settings.fields import setting
from nnunet_ssl.task import Task


@dataclass(frozen=True)
class PasteSettings(TeacherSettings):
    temperature: float = setting(0.5, "Divides the teacher's logits. Below 1, it sharpens them.", minimum=0.01)
    threshold: float = setting(0.0, "Confidence that a pseudo-label needs.", minimum=0, maximum=1)
    weight: float = setting(1.0, "Weight of the unlabelled loss.", minimum=0)
    box_probability: float = setting(0.5, "Share of the strong views that get a box.", minimum=0, maximum=1)
    labeled_boxes: float = setting(0.5, "Share of the boxes that come from labelled patches.", minimum=0, maximum=1)
    closing: float = setting(
        0.0, "Last share of the method's time, in which pseudo-labels are hard and get Dice too.", minimum=0, maximum=1
    )


class Paste(TeacherStudent, name="ssl"):
    Settings = PasteSettings
    settings: PasteSettings
    warps_weak_view = False  # the teacher is best on images as they are

    def __init__(self, new_network: NewNetwork, task: Task, settings: PasteSettings) -> None:
        super().__init__(new_network, task, settings)
        self.consistency_loss = SegmentationLoss(task.labels, dice=False)

    def losses(self, batch: Batch, notes: Notes) -> Iterator[Terms]:
        settings, labels, count = self.settings, self.task.labels, len(batch.weak)
        logits = self.teacher.predict(batch.weak)
        notes.pseudo_labels = labels.pseudo_labels(logits, batch.valid, settings.threshold)
        soft = Target(labels.probabilities(logits / settings.temperature), notes.pseudo_labels.mask)
        strong, soft = turned(strong_appearance(batch.weak, batch.valid, self.task), soft, self.task)
        donors = paste(
            chance(strong, settings.labeled_boxes),
            partners(batch.labeled, batch.target, count),
            partners(strong, soft, count),
        )
        mixed, target = paste(cutmix_boxes(strong, settings.box_probability), donors, (strong, soft))

        on_labeled, on_mixed = self.student.forward_together(batch.labeled, mixed)
        pasted = self.consistency_loss(on_mixed, target)
        if settings.closing:
            # Cross-entropy alone lets a faint structure shrink from its rim. Dice pulls it back.
            hard = Target(labels.decide(target.positive)[0], target.mask)
            pasted = torch.where(batch.progress >= 1 - settings.closing, self.supervised_loss(on_mixed, hard), pasted)
        yield {"supervised": self.supervised_loss(on_labeled, batch.target), "pasted": settings.weight * pasted}
