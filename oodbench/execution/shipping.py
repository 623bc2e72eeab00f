"""Gives another process the code that a run was planned with.

A user's plugin files and their helpers travel as source, and classes from a notebook or a script
as pickles. Installed code does not travel, so a worker checks that its own is the same.
"""

import hashlib
import io
import pickle
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import cloudpickle

from oodbench import imports, observing, plugin_files
from oodbench.cache import Cache
from oodbench.choice import Choice
from oodbench.components import Component
from oodbench.digests import digest
from oodbench.errors import PLUGIN_FAULTS, InputError
from oodbench.execution.shipped_modules import ShippedModules, copy_of
from oodbench.fingerprint import source_of
from oodbench.live_code import is_live_module
from oodbench.parameters import hints_of
from oodbench.stage import Stage, harness_code


@dataclass(frozen=True)
class Shipment:
    installed: dict[str, str]  # a digest of each module of the harness and the installed plugins
    own: dict[str, tuple[str, str]]  # the file and the digest of each module of the user's
    copies: Path  # a folder in the cache from which those can be imported
    search_path: list[str]

    @classmethod
    def of(cls, choices: Iterable[Choice[Any]], cache: Cache) -> "Shipment":
        codes = [harness_code(), *(each.code for choice in choices for each in choice.family())]
        names = {each for code in codes for name in code.modules for each in _with_parents(name)}
        specs = [spec for name in sorted(names) if (spec := imports.find(name))]
        installed, own, sources = {}, {}, {}
        for spec in filter(imports.is_source, specs):
            source, packages = source_of(spec), {"oodbench", *imports.installed_plugins()}
            if imports.top_level(spec.name) in packages or imports.is_installed(spec):
                installed[spec.name] = _digest(source)
            else:
                own[spec.name] = str(spec.origin), _digest(source)
                sources[spec.name] = source

        def copy(folder: Path) -> dict[str, Any]:
            for name, source in sources.items():
                file = copy_of(name, own[name][0], folder)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(source)
            return {}

        key = f"code/{digest(own)[:32]}"
        copies = cache.make(key, copy).folder
        cache.mark_used([key])
        return cls(installed, own, copies, [str(Path(folder).absolute()) for folder in sys.path])

    def unpack(self) -> None:
        """In the worker, before it imports any of the user's code."""
        if not self.copies.is_dir():
            raise InputError(
                f"a worker cannot see {self.copies.parents[1]}; set OODBENCH_CACHE to a folder "
                "that has the same path on every machine"
            )
        sys.dont_write_bytecode = True
        folders = [folder for folder in self.search_path if not _is_pythons(folder)]
        sys.path += [folder for folder in folders if folder not in sys.path]
        for name, expected in self.installed.items():
            if not ((spec := imports.find(name)) and _holds(spec.origin or "", expected)):
                raise InputError(
                    f"a worker's {name} is absent, or is not the one that this run began with; "
                    "install the same oodbench and plugins everywhere"
                )
        originals = {name: file for name, (file, _) in self.own.items()}
        sys.meta_path.insert(0, ShippedModules(originals, self.copies))
        sys.path.append(str(self.copies))  # for packages that have no __init__.py to send
        plugin_files.adopt(self.own)
        # As in the client, a plugin file runs first: it may register a model that another uses.
        for name in self.own:
            if name.startswith(plugin_files.PREFIX):
                with suppress(*PLUGIN_FAULTS):  # its own stages meet the fault, and report it
                    observing.importing(partial(import_module, name))


class Packer:
    """Pickles stages. The user's own imported modules go by value: their files may be newer."""

    def __init__(self) -> None:
        modules = {n: m for n, m in list(sys.modules.items()) if getattr(m, "__name__", "") == n}
        written = [n for n, m in modules.items() if str(vars(m).get("__file__")).endswith(".py")]
        live = set(filter(is_live_module, {imports.top_level(name) for name in written}))
        live -= {"__main__", *cloudpickle.list_registry_pickle_by_value()}
        self.live = [modules[name] for name in live & modules.keys()]

    def pack(self, stage: Stage) -> bytes:
        packed, classes = io.BytesIO(), set()

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, value: Any) -> Any:
                reduced = super().reducer_override(value)
                is_component = isinstance(value, type) and issubclass(value, Component)
                if is_component and reduced is not NotImplemented:
                    classes.update(value.__mro__)
                return reduced

        with ExitStack() as registered:
            for module in self.live:
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
            pickler = Pickler(packed)
            pickler.dump(stage)
            # An annotation that is written as text needs its module's names, which stay behind.
            by_value = [cls for cls in classes if is_live_module(cls.__module__)]
            pickler.dump({cls: hints_of(cls) for cls in by_value})
        return packed.getvalue()


def unpack_stage(packed: bytes) -> Stage:
    reader = pickle.Unpickler(io.BytesIO(packed))
    stage: Stage = reader.load()
    for cls, hints in reader.load().items():
        cls.__annotations__ = cls.__annotations__ | hints
    return stage


def _with_parents(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition(".")[0]


def _is_pythons(folder: str) -> bool:
    """A worker has its own standard library and its own installed packages."""
    return imports.is_installed_path(folder) or Path(folder).is_relative_to(sys.base_prefix)


def _holds(file: str, expected: str) -> bool:
    return Path(file).is_file() and _digest(Path(file).read_bytes()) == expected


def _digest(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()
