"""Makes a worker import the user's modules from the copies that were sent to it.

The originals may be edited or moved at any moment of a run, so their source is never read. Each
module's `__file__` still names its original, because code may read other files that lie beside it.
"""

from collections.abc import Mapping
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType


def copy_of(module: str, original: str, copies: Path) -> Path:
    ending = "/__init__.py" if Path(original).name == "__init__.py" else ".py"
    return copies / (module.replace(".", "/") + ending)


class ShippedModules:
    """A finder for `sys.meta_path`."""

    def __init__(self, originals: Mapping[str, str], copies: Path) -> None:
        self.originals, self.copies = originals, copies

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in self.originals:
            return None
        original = Path(self.originals[name])
        copy = copy_of(name, str(original), self.copies)
        loader = _Loader(name, str(original), copy)
        folders = [str(original.parent), str(copy.parent)] if copy.stem == "__init__" else None
        return spec_from_file_location(
            name, copy, loader=loader, submodule_search_locations=folders
        )


class _Loader(SourceFileLoader):
    def __init__(self, name: str, original: str, copy: Path) -> None:
        super().__init__(name, original)
        self.copy = copy

    def get_data(self, path: str) -> bytes:
        return self.copy.read_bytes() if path == self.path else super().get_data(path)

    def get_code(self, fullname: str) -> CodeType:
        """Bytecode that lies beside the original may be of another version, so it is not used."""
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        module.__file__ = self.path
        super().exec_module(module)
