"""What is scored: the labels or regions of a data set."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from nnunet_ssl.errors import InputError
from nnunet_ssl.files import read_json
from nnunet_ssl.images.conversion import RECORD_KEY

WHITE = 255


@dataclass(frozen=True)
class Structures:
    values: Mapping[str, tuple[int, ...]]  # by name: one label, or the labels of a region
    ignore: int | None = None
    aliases: Mapping[int, int] = field(default_factory=dict)  # the label for a value of the original masks, such as 255

    @classmethod
    def numbered(cls, labels: Iterable[int]) -> Structures:
        return cls({str(label): (label,) for label in sorted(labels) if label})

    @classmethod
    def read(cls, dataset_json: Path) -> Structures:
        content = read_json(dataset_json)
        try:
            labels: dict[str, Any] = dict(content["labels"])
            if all(value.isdecimal() for value in labels):  # the Decathlon and nnU-Net v1 map the other way round
                labels = {str(name): value for value, name in labels.items()}
            ignore = labels.pop("ignore", None)
            values = {name: tuple(map(int, v if isinstance(v, list) else [v])) for name, v in labels.items()}
            found = cls({name: v for name, v in values.items() if any(v)}, None if ignore is None else int(ignore))
            aliases = dict(content.get(RECORD_KEY, {}).get("label_values", ()))
        except KeyError, TypeError, ValueError:
            example = '{"labels": {"background": 0, "liver": 1}}'
            raise InputError(f"{dataset_json} must map names to labels, as in {example}.") from None
        if not found.values:
            raise InputError(f"{dataset_json} has no label but the background.")
        known = found.known_labels()
        if known == {0, 1}:
            aliases.setdefault(WHITE, 1)
        # If conversion gave a label another meaning, nothing tells an original mask from a converted one.
        is_ambiguous = any(value in known and value != label for value, label in aliases.items())
        return found if is_ambiguous else replace(found, aliases=aliases)

    def known_labels(self) -> set[int]:
        return {0, self.ignore or 0}.union(*self.values.values())
