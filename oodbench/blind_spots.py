"""Finds in a module's source the ways of reading that no observer can see as they happen."""

import ast
from collections.abc import Iterable, Iterator

from oodbench import imports

# These open files in compiled code, or in other processes.
PACKAGES = {"cv2", "duckdb", "h5py", "lmdb", "netCDF4", "onnxruntime", "polars", "pyarrow"}
PACKAGES |= {"multiprocessing", "safetensors", "soundfile", "tables"}
NAMES = {"from_file", "load_model", "read_hdf", "read_index", "read_orc", "read_parquet"}
NAMES |= {"Parallel", "ProcessPoolExecutor", "num_workers"}


def reads_unseen(modules: Iterable[str], names: Iterable[str]) -> bool:
    """From the modules that some code imports, and the names that it uses."""
    packages = map(imports.top_level, modules)
    return not (PACKAGES.isdisjoint(packages) and NAMES.isdisjoint(names))


def names_in(tree: ast.Module) -> Iterator[str]:
    """Apart from the module's own functions, whose code is in plain sight."""
    own = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    for node in ast.walk(tree):
        match node:
            case ast.keyword(value=ast.Constant(value=0)):
                pass  # such as num_workers=0
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.keyword(arg=str(name)):
                yield from {name} - own


def modules_used(tree: ast.Module) -> Iterator[str]:
    """Not those that the module imports only for the other components in it."""
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                if (alias.asname or imports.top_level(alias.name)) in {"*", *names}:
                    yield getattr(node, "module", None) or alias.name


def imports_by_name(tree: ast.Module) -> bool:
    """Python gives no sign of such an import if it has the module already.

    One that a statement at the top of a module keeps in a variable is found by `imports.held_by`.
    """
    statements = [node for node in tree.body if not _only_holds_a_module(node)]
    nodes = (node for statement in statements for node in ast.walk(statement))
    return any(map(_is_import_call, nodes))


def _only_holds_a_module(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assign) and _is_import_call(node.value)


def _is_import_call(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name in ("import_module", "__import__", "resolve_name")
    return False
