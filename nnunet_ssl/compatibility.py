"""The nnU-Net versions that this package works with."""

from functools import cache
from importlib.metadata import version

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from nnunet_ssl.errors import InputError

SUPPORTED_NNUNET = ">=2.8.1,<2.10"


@cache
def is_nnunet_2_8() -> bool:
    """2.9 stores properties, foreground locations and checkpoints in other files."""
    return Version(version("nnunetv2")).release[:2] == (2, 8)


def require_supported_nnunet() -> None:
    installed = version("nnunetv2")
    if not SpecifierSet(SUPPORTED_NNUNET).contains(installed, prereleases=True):
        raise InputError(
            f"nnunet-ssl supports nnunetv2{SUPPORTED_NNUNET}, but {installed} is installed. "
            f"Run: pip install 'nnunetv2{SUPPORTED_NNUNET}'"
        )
