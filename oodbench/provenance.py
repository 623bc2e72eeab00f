"""What a row was made from: its settings, its code, and the plugins and libraries behind that."""

import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oodbench import imports, libraries
from oodbench.choice import Choice
from oodbench.digests import digest
from oodbench.reads import Reads, portable
from oodbench.stage import harness_code
from oodbench.suite import Suite


@dataclass(frozen=True)
class Provenance:
    """Of one row. It is taken before the run, as files that it names may change meanwhile."""

    choices: dict[str, Choice[Any]]  # by their keys in `settings`
    settings: dict[str, dict[str, Any]]
    code: dict[str, str]

    @property
    def plugins(self) -> dict[str, str]:
        """Where each component that is not built in comes from."""
        found = {kind: _homes(choice) for kind, choice in self.choices.items()}
        return {kind: homes for kind, homes in found.items() if homes}

    @property
    def defaults(self) -> dict[str, dict[str, Any]]:
        return {kind: choice.default_settings() for kind, choice in self.choices.items()}

    def environment(self, stated: Mapping[str, Any], reads: Reads, names: str) -> dict[str, Any]:
        """What the scoring stage `stated`, with the user's own libraries and a fingerprint.

        Results with one fingerprint came from the same code, libraries, files and variables.
        """
        reads = {
            name: state for c in self._family() for name, state in c.code.reads.items()
        } | reads
        users = (choice for choice in self._family() if choice.users_modules)
        imported = {library for choice in users for library in choice.code.libraries}
        reads |= {f"library:{library}": "" for library in imported - libraries.FOUNDATIONS}
        used = sorted(name.partition(":")[2] for name in reads if name.startswith("library:"))
        versions = {library: v for library in used if (v := libraries.version(library))}
        versions |= stated["versions"]
        fingerprint = digest(self.code, versions, portable(reads), names)[:12]
        made_from = {"fingerprint": fingerprint, "plugins": self.plugins}
        return {**stated, "versions": versions, "made_from": made_from}

    def _family(self) -> Iterator[Choice[Any]]:
        return (member for choice in self.choices.values() for member in choice.family())


def provenances(suite: Suite) -> dict[str, Provenance]:
    """By the name of each row."""
    shared = {"dataset": suite.dataset, "encoder": suite.encoder, "calibrator": suite.calibrator}
    shared |= {f"shifts.{name}": shift for name, shift in suite.shifts.items()}
    settings = {kind: choice.settings() for kind, choice in shared.items()}
    code = {kind: choice.source for kind, choice in shared.items()}
    code["harness"] = harness_code().source[:12]
    return {
        name: Provenance(
            shared | {"scorer": method.scorer},
            settings | {"scorer": method.settings()},
            code | {"scorer": method.scorer.source},
        )
        for name, method in suite.methods.items()
    }


def _homes(choice: Choice[Any]) -> str:
    found = {
        _home(module, each.cls)
        for each in choice.family()
        for module in (each.cls.__module__, *each.homes)
        if imports.is_users(module)
    }
    return ", ".join(sorted(found))


def _home(module: str, cls: type) -> str:
    """An installed plugin's name, or a file's name with a digest in place of its folder."""
    if (package := imports.top_level(module)) in imports.installed_plugins():
        return package
    spec = imports.find(module)
    file = spec.origin if spec else getattr(sys.modules.get(module), "__file__", None)
    # A notebook has no file, but Jupyter names it in this variable.
    place = Path(file or os.environ.get("JPY_SESSION_NAME") or "a notebook").resolve()
    return f"{place.name}#{digest(str(place), '' if file else cls.__name__)[:8]}"
