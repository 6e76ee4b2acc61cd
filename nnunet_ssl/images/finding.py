"""The images in a user's folder, and the files that belong to one case."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from nnunet_ssl.errors import InputError
from nnunet_ssl.images.listing import is_dicom, walk
from nnunet_ssl.images.names import ENDINGS, PHOTOGRAPHS, ending, stem
from nnunet_ssl.images.photographs import has_color
lazy from nnunet_ssl.images import dicom


@dataclass(frozen=True)
class Source:
    name: str  # the path below the searched folder, with / between folders, without ending and channel
    files: tuple[Path, ...]  # in channel order; a DICOM series is its folder


def list_images(folder: Path, skip: Collection[Path] = ()) -> list[Source]:
    """Every image file and DICOM series in and below `folder`, but not below `skip`. `folder` may be one file."""
    if folder.is_file() and (ending(folder) or is_dicom(folder)):
        return [Source(stem(folder), (folder,))]
    skipped = {path.resolve() for path in skip if folder.resolve() in path.resolve().parents}
    found: dict[str, Path] = {}
    for files in filter(None, walk(folder)):
        if skipped & {parent := files[0].parent.resolve(), *parent.parents}:
            continue
        slices = dict.fromkeys(filter(is_dicom, files))
        images = [file for file in files if ending(file) and file not in slices]
        if slices:
            images += dicom.images_in(list(slices))
        for path in images:
            name = (
                folder.resolve().name if path == folder else path.with_name(stem(path)).relative_to(folder).as_posix()
            )
            name = unicodedata.normalize("NFC", name)
            if found.setdefault(name, path) != path:
                raise InputError(f"{found[name]} and {path} have the same name. Rename or remove one.")
    return [Source(name, (path,)) for name, path in sorted(found.items())]


def require_images(folder: Path, skip: Collection[Path] = ()) -> list[Source]:
    if not (images := list_images(folder, skip)):
        raise InputError(f"{folder} holds no image in a supported format ({', '.join(ENDINGS)}).")
    return images


def channel_groups(images: Iterable[Source], channel_names: Sequence[str] = ()) -> dict[str, dict[int, Source]]:
    """The files that could be channels, by case name and channel: NAME_0000, NAME_0001, or NAME_t1, NAME_t2."""
    indices = {name.casefold(): index for index, name in enumerate(channel_names)}
    named = "|".join(map(re.escape, sorted(indices, key=len, reverse=True))) or "(?!)"
    pattern = re.compile(rf"(.+?)(?:_(\d{{4}})|[-_. /]({named}))", re.IGNORECASE)
    groups: dict[str, dict[int, Source]] = defaultdict(dict)
    for image in images:
        if match := pattern.fullmatch(image.name):
            groups[match[1]][int(match[2]) if match[2] else indices[match[3].casefold()]] = image
    return groups


def joined(name: str, channels: dict[int, Source]) -> Source:
    return Source(name, tuple(channels[index].files[0] for index in sorted(channels)))


def group_channels(images: Sequence[Source], files_per_case: int, channel_names: Sequence[str] = ()) -> list[Source]:
    """Join each complete set of channel files into one case. Other files, such as numbered frames, stay single."""
    cases = {image.name: image for image in images}
    for name, channels in channel_groups(images, channel_names if files_per_case > 1 else ()).items():
        source = joined(name, channels)
        if name in cases or sorted(channels) not in ([0], list(range(files_per_case))):
            continue
        if len(channels) > 1 and all(ending(file) in PHOTOGRAPHS and has_color(file) for file in source.files):
            continue
        for channel in channels.values():
            del cases[channel.name]
        cases[name] = source
    return [cases[name] for name in sorted(cases)]
