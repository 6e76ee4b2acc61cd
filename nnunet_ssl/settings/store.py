"""The layers above the defaults: a planner's recipe in the plans, and the user's own settings.

The user's live in a file beside the plans, because re-planning replaces the standard configurations whole.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from nnunet_ssl.errors import InputError
from nnunet_ssl.files import read_json, require_format, write_json
from nnunet_ssl.settings.catalog import build, sections, validated
from nnunet_ssl.settings.training import UNRECORDED_IN_0_1

FORMAT_VERSION = 1


def lineage(plans: Mapping[str, Any], configuration: str) -> list[str]:
    """`configuration`, then the one it inherits from, and so on."""
    names: list[str] = []
    name: str | None = configuration
    while name is not None and name not in names:
        if name not in plans["configurations"]:
            known = ", ".join(plans["configurations"])
            raise InputError(f"The plans {plans['plans_name']} have no configuration {name!r}, only {known}.")
        names.append(name)
        name = plans["configurations"][name].get("inherits_from")
    return names


class SettingsStore:
    """The settings for one plans file in a preprocessed data set. `plans` stands in for the file's content."""

    def __init__(self, plans_file: Path, plans: Mapping[str, Any] | None = None) -> None:
        self.plans_file = plans_file
        self.file = plans_file.with_name(f"{plans_file.stem}.ssl.json")
        self.plans = plans or read_json(plans_file)

    def recipe(self, configuration: str) -> dict[str, Any]:
        in_plans = {name: content.get("ssl", {}) for name, content in self.plans["configurations"].items()}
        recipe = self._inherited(in_plans, configuration, self.plans_file)
        is_older_papers = "learning_rate" in recipe and "optimizer" not in recipe
        return UNRECORDED_IN_0_1 | recipe if is_older_papers else recipe

    def user_values(self, configuration: str) -> dict[str, Any]:
        return self._inherited(self._stored(), configuration, self.file)

    def values(self, configuration: str) -> dict[str, Any]:
        """Every key that the recipe or the user sets. The user wins."""
        return self.recipe(configuration) | self.user_values(configuration)

    def update(
        self, configuration: str, changes: Mapping[str, Any], *, name: str | None = None, unset: Iterable[str] = ()
    ) -> None:
        """Store `changes` for `configuration`, or for a configuration `name` that inherits from it."""
        changes = validated(changes)
        target = name or configuration
        with FileLock(self.file.with_name(f".{self.file.name}.lock")):
            self.plans = read_json(self.plans_file)
            is_new = target != configuration and self._derive(configuration, target)
            stored = self._stored()
            own = stored.setdefault(target, {})
            for key in unset:
                if key not in own:
                    raise InputError(f"{key!r} is not set for {target} in {self.file}.")
                del own[key]
            own.update(changes)
            merged = self.recipe(target) | self._inherited(stored, target, self.file)
            for section in sections():
                build(section, merged)  # refuses values that contradict each other
            write_json(self.file, {"format_version": FORMAT_VERSION, "configurations": stored})
            if is_new:
                write_json(self.plans_file, self.plans)

    def _derive(self, parent: str, name: str) -> bool:
        """Add `name` to the plans in memory. False if it is there already."""
        lineage(self.plans, parent)
        # nnU-Net makes a folder name of it, and splits that at "__".
        if "__" in name or name.startswith("_") or not all(letter.isalnum() or letter in "_-." for letter in name):
            raise InputError(f"The name {name!r} may hold only letters, digits, '-', '.' and single '_' inside.")
        existing = self.plans["configurations"].get(name)
        if existing is not None and existing.get("inherits_from") != parent:
            raise InputError(f"{self.plans_file} already has a configuration {name} that is not made from {parent}.")
        self.plans["configurations"].setdefault(name, {"inherits_from": parent})
        return existing is None

    def _stored(self) -> dict[str, dict[str, Any]]:
        if not self.file.exists():
            return {}
        content = read_json(self.file)
        by_name = content.get("configurations") if isinstance(content, dict) else None
        if not isinstance(by_name, dict) or not all(isinstance(values, dict) for values in by_name.values()):
            raise InputError(f'{self.file} must hold {{"configurations": {{"2d": {{"epochs": 10}}}}}} or the like.')
        require_format(self.file, content.get("format_version", 1), FORMAT_VERSION)
        return by_name

    def _inherited(self, by_name: Mapping[str, Mapping[str, Any]], configuration: str, file: Path) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name in reversed(lineage(self.plans, configuration)):
            try:
                values |= validated(by_name.get(name, {}))
            except InputError as error:
                raise InputError(f"{file}, configuration {name}: {error}") from None
        return values
