"""Every setting by its key: general keys are bare, a method's carry its name."""

import dataclasses
import difflib
import importlib
import pkgutil
from collections.abc import Mapping
from functools import cache
from typing import Any

import nnunet_ssl.methods
from nnunet_ssl.crf.settings import CRFSettings
from nnunet_ssl.errors import InputError
from nnunet_ssl.methods.base import Method
from nnunet_ssl.settings.fields import parse
from nnunet_ssl.settings.training import TrainingSettings


@cache
def sections() -> dict[type, str]:
    """Each settings class, with the prefix of its keys."""
    for module in pkgutil.iter_modules(nnunet_ssl.methods.__path__, "nnunet_ssl.methods."):
        importlib.import_module(module.name)
    of_methods = {method.Settings: f"{name}." for name, method in sorted(Method.registry.items())}
    return {TrainingSettings: "", **of_methods, CRFSettings: "crf."}


def declared_settings() -> dict[str, dataclasses.Field[Any]]:
    return {prefix + f.name: f for section, prefix in sections().items() for f in dataclasses.fields(section)}


def validated(values: Mapping[str, Any]) -> dict[str, Any]:
    """`values` with the right types. An unknown key or a bad value is an InputError."""
    declared = declared_settings()
    result = {}
    for given, value in values.items():
        key = given.strip().lower()
        if key not in declared:
            of_a_method = [known for known in declared if known.endswith(f".{key}")]
            nearest = of_a_method or difflib.get_close_matches(key, declared, n=1, cutoff=0)
            raise InputError(f"There is no setting {given!r}. Did you mean {' or '.join(map(repr, nearest))}?")
        result[key] = parse(key, value, declared[key])
    return result


def build[Section](section: type[Section], values: Mapping[str, Any]) -> Section:
    """The settings object of one class, from validated `values` and its defaults."""
    prefix = sections()[section]
    names = [field.name for field in dataclasses.fields(section)]  # type: ignore[arg-type]
    return section(**{name: values[prefix + name] for name in names if prefix + name in values})


def flattened(*settings: Any) -> dict[str, Any]:
    """The inverse of `build`."""
    return {sections()[type(part)] + k: v for part in settings for k, v in dataclasses.asdict(part).items()}


def as_text(value: Any) -> str:
    """A value as it is typed on the command line."""
    return "auto" if value is None else str(value).lower()
