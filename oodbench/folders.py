"""Where data sets, the cache and the shipped suites live."""

import os
from pathlib import Path

import platformdirs


def data_folder() -> Path:
    """Where data sets are kept: `OODBENCH_DATA`, or the platform's data folder."""
    return _folder("OODBENCH_DATA", platformdirs.user_data_dir("oodbench"))


def cache_folder() -> Path:
    return _folder("OODBENCH_CACHE", platformdirs.user_cache_dir("oodbench"))


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


def shipped_suites() -> dict[str, Path]:
    package = Path(__file__).parent
    # A wheel holds the suites inside the package; a checkout holds them beside it.
    folder = package / "suites" if (package / "suites").is_dir() else package.parent / "suites"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}
