"""The papers' formulas, written out with one pass per view and no shared parts."""

import math

import torch
from torch.nn import functional

from nnunet_ssl.augment.appearance import strong_appearance
from nnunet_ssl.augment.cutmix import cutmix_boxes
from nnunet_ssl.augment.intensity import clipped_noise
from nnunet_ssl.augment.views import turned
from nnunet_ssl.losses.target import Target

GAMMA = math.exp(-5 * 0.5**2)


def dice(logits, labels, mask, first=0):
    p, y = logits.softmax(1) * mask[:, None], functional.one_hot(labels, logits.shape[1]).movedim(-1, 1) * mask[:, None]
    scores = [
        (2 * (p[:, k] * y[:, k]).sum() + 1e-5) / ((p[:, k] + y[:, k]).sum() + 1e-5) for k in range(first, p.shape[1])
    ]
    return 1 - sum(scores) / len(scores)


def entropy_loss(logits, wanted, mask):
    return functional.cross_entropy(logits, wanted, reduction="none")[mask].mean()


def truth(batch):
    return batch.target.positive.float().argmax(1), batch.target.mask[:, 0]


def supervised(network, batch):
    logits = network(batch.labeled)[0]
    return entropy_loss(logits, *truth(batch)) + dice(logits, *truth(batch), first=1)


def confident(network, batch, threshold):
    confidence, labels = network(batch.weak)[0].softmax(1).max(1)
    return labels, (confidence >= threshold) & batch.valid[:, 0]


def mixed(box, *tensors):
    return [
        torch.where(box if tensor.ndim == box.ndim else box[:, 0], tensor.roll(-1, 0), tensor) for tensor in tensors
    ]


def certain(network, batch, passes):
    mean = sum(network(clipped_noise(batch.weak), channel_dropout=0.1)[0].softmax(1) for _ in range(passes)) / passes
    return (-(mean * mean.log()).sum(1) / math.log(3) < 0.75 + 0.25 * GAMMA) & batch.valid[:, 0]


def decoder_stage(network, images, number):
    outputs = []
    with network.network.decoder.stages[number - 1].register_forward_hook(lambda _, __, output: outputs.append(output)):
        network(images)
    return torch.cat(outputs)


def rahp(method, batch):
    networks = method.student, method.peer
    labels = [confident(network, batch, method.settings.threshold) for network in networks]
    strong = [strong_appearance(batch.weak, batch.valid, method.task) for _ in networks]
    image = feature = 0
    for own, other in ((0, 1), (1, 0)):
        view, *mixed_labels = mixed(cutmix_boxes(batch.weak), strong[own], *labels[other])
        image += dice(networks[own](view)[0], *mixed_labels)
        feature += dice(networks[own](batch.weak, channel_dropout=0.5)[0], *labels[other])
    features = [
        decoder_stage(network, view, method.rpal_stages) for network, view in zip(networks, strong, strict=True)
    ]
    return {
        "supervised": supervised(networks[0], batch) + supervised(networks[1], batch),
        "image": 0.25 * image,
        "feature": 0.5 * feature,
        "rpal": method.rpal(*features, batch.valid).loss,
    }


def udsmt(method, batch):
    def soft(logits, other, mask):
        return entropy_loss(logits, other.detach().softmax(1), mask)

    valid, (labels, counted) = batch.valid[:, 0], truth(batch)
    t = method.teacher(clipped_noise(batch.weak))[0]
    view = strong_appearance(batch.weak, batch.valid, method.task) if method.settings.strong_view else batch.weak
    mask = certain(method.guide, batch, 2)
    assert 0 < mask.sum() < valid.sum()
    g, s = method.guide(view)[0], method.student(view)[0]
    g_labeled, s_labeled = method.guide(batch.labeled)[0], method.student(batch.labeled)[0]
    return {
        "supervised": dice(g_labeled, labels, counted, 1) + dice(s_labeled, labels, counted, 1),
        "labeled_consistency": GAMMA * (soft(g_labeled, s_labeled, counted) + soft(s_labeled, g_labeled, counted)),
        "consistency": GAMMA * (soft(g, t, valid) + soft(s, t, valid) + soft(g, s, valid) + soft(s, g, valid)),
        "defend": GAMMA * entropy_loss(s, method.guide(batch.weak)[0].argmax(1), mask),
    }


def mean_teacher(method, batch, passes=0):
    teacher = method.teacher(clipped_noise(batch.weak))[0].softmax(1)
    mask = certain(method.teacher, batch, passes) if passes else batch.valid[:, 0]
    error = ((method.student(batch.weak)[0].softmax(1) - teacher) ** 2).mean(1)[mask].mean()
    return {"supervised": supervised(method.student, batch), "consistency": 0.1 * GAMMA * error}


def cps(method, batch):
    first, second, valid = method.student(batch.weak)[0], method.peer(batch.weak)[0], batch.valid[:, 0]
    return {
        "supervised": supervised(method.student, batch) + supervised(method.peer, batch),
        "cross": GAMMA * (entropy_loss(first, second.argmax(1), valid) + entropy_loss(second, first.argmax(1), valid)),
    }


def strong_and_mixed(method, batch, labels, probability):
    view = strong_appearance(batch.weak, batch.valid, method.task)
    return mixed(cutmix_boxes(batch.weak, probability), view, *labels)


def fixmatch(method, batch):
    view, *labels = strong_and_mixed(method, batch, confident(method.student, batch, method.settings.threshold), 0.5)
    return {"supervised": supervised(method.student, batch), "image": entropy_loss(method.student(view)[0], *labels)}


def unimatch(method, batch):
    labels = confident(method.student, batch, method.settings.threshold)
    views = [strong_and_mixed(method, batch, labels, 0.5) for _ in range(2)]
    return {
        "supervised": supervised(method.student, batch),
        "image": sum(0.25 * dice(method.student(view)[0], *mixed_labels) for view, *mixed_labels in views),
        "feature": 0.5 * dice(method.student(batch.weak, channel_dropout=0.5)[0], *labels),
    }


def self_training(method, batch):
    view, *labels = strong_and_mixed(
        method, batch, (batch.stored_labels[:, 0].long().clamp_min(0), batch.valid[:, 0]), 1
    )
    logits = method.student(view)[0]
    return {
        "supervised": supervised(method.student, batch),
        "pseudo_labeled": entropy_loss(logits, *labels) + dice(logits, *labels, first=1),
    }


def paste(method, batch):
    _, counted = confident(method.teacher, batch, method.settings.threshold)
    soft = Target((method.teacher(batch.weak)[0] / 0.5).softmax(1), counted[:, None])
    strong, soft = turned(strong_appearance(batch.weak, batch.valid, method.task), soft, method.task)
    from_labeled, box = torch.rand(2) < 0.5, cutmix_boxes(batch.weak, method.settings.box_probability)[:, 0]
    own = strong, *soft
    view, wanted, mask = pasted = [tensor.clone() for tensor in own]
    for sample in range(2):
        donors = (batch.labeled, *batch.target) if from_labeled[sample] else own
        for tensor, donor in zip(pasted, donors, strict=True):
            tensor[sample][:, box[sample]] = donor[1 - sample][:, box[sample]].to(tensor.dtype)
    logits, mask = method.student(view)[0], mask[:, 0]
    if batch.progress < 1 - method.settings.closing:
        loss = entropy_loss(logits, wanted, mask)
    else:
        loss = entropy_loss(logits, wanted.argmax(1), mask) + dice(logits, wanted.argmax(1), mask, first=1)
    return {"supervised": supervised(method.student, batch), "pasted": loss}
