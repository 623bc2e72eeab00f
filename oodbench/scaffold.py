"""Writes a working plugin to start from: one file, or an installable package."""

import keyword
import re
import shlex
import sys
from importlib.metadata import packages_distributions
from pathlib import Path
from string import Template

from oodbench.errors import InputError
from oodbench.registry import Registry

TEMPLATES = Path(__file__).parent / "templates"
HOOK = "\n\n@ob.hookimpl\ndef oodbench_${kind}s():\n    return [$Class]\n"
HOW_TO_RUN = {
    "scorer": "nppad {plugin}--add {name}",
    "encoder": "quickstart {plugin}--set encoder={name}",
    "calibrator": "quickstart {plugin}--set calibrator={name}",
    "dataset": "quickstart {plugin}--set dataset={name} --set name={name}",
    "shift": "quickstart {plugin}--set task=oms --set 'shifts=[{name}]'",
}


def create(kind: str, name: str, as_package: bool) -> tuple[list[Path], list[str]]:
    """Write into the current folder. Returns the new files, and the commands to go on with."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name) or len(name) > 60:
        raise InputError(f"{name!r}: a name is up to 60 letters, digits and hyphens, as in my-idea")
    registry = Registry()
    for taken in (c for c in registry.of_kind(f"{kind}s") if c.cls.name == name):
        raise InputError(f"{taken.origin} already has a {kind} named {name!r}; choose another name")
    words = re.split("[-_]", name)
    module, cls = "_".join(words).lower(), "".join(word[0].upper() + word[1:] for word in words)
    values = {"kind": kind, "name": name, "Class": cls + kind.title() * keyword.iskeyword(cls)}
    values |= {
        "package": f"oodbench_{module}",
        "distribution": f"oodbench-{'-'.join(words).lower()}",
    }
    if as_package and values["package"] in {c.origin for c in registry.components}:
        raise InputError(
            f"the package {values['package']} is already installed; choose another name"
        )

    def filled(template: str, ending: str = "") -> str:
        return Template((TEMPLATES / f"{template}.txt").read_text() + ending).substitute(values)

    # A file named as a library would hide it from any script in this folder.
    hides = module in sys.stdlib_module_names or module in packages_distributions()
    top = plugin = Path(f"{module}_{kind}.py" if hides else f"{module}.py")
    files = {}
    if as_package:
        top = Path(values["distribution"])
        plugin = top / "src" / values["package"] / "__init__.py"
        files[top / "pyproject.toml"] = filled("pyproject.toml")
        files[top / "tests" / f"test_{module}.py"] = filled("test.py")
    files[plugin] = filled(f"{kind}.py", HOOK)
    if top.exists() or top.is_symlink():
        raise InputError(f"{top} already exists, and is kept; choose another name")
    for file, text in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    path = shlex.quote(plugin.as_posix())
    run = HOW_TO_RUN[kind].format(name=name, plugin="" if as_package else f"--plugin {path} ")
    install = [f"pip install -e ./{top}"] if as_package else []
    return list(files), [f"oodbench check {path}", *install, f"oodbench run {run}"]
