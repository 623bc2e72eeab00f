"""Fetches one folder of a git repository at a pinned commit, and none of the rest."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

import oodbench as ob
from oodbench.toolkit.files import has_content

SETTINGS = {
    "core.autocrlf": "false",
    "core.sparseCheckout": "true",
    "core.sparseCheckoutCone": "false",
    "advice.detachedHead": "false",
    "maintenance.auto": "false",
    # Give up on a stalled transfer.
    "http.lowSpeedLimit": "1000",
    "http.lowSpeedTime": "60",
}
# Set inside git hooks, where they would point these commands at the user's own repository.
REPOSITORY_VARIABLES = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"}


@dataclass(frozen=True)
class GitFolder:
    repository: str
    commit: str
    folder: str
    tree: str  # git's hash of the folder, which covers every byte in it
    size: str

    def fetch_if_absent(self, target: Path) -> None:
        """`target` appears whole and verified, or not at all."""
        if has_content(target):
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.download")
        with FileLock(f"{draft}.lock"):
            if has_content(target):
                return
            print(f"Fetching {self.folder} ({self.size}) from {self.repository}", file=sys.stderr)
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(exist_ok=True)
            try:
                self._check_out(draft)
                if target.is_dir():
                    target.rmdir()
                (draft / self.folder).rename(target)
            except ob.InputError as error:
                raise ob.InputError(
                    f"the data is absent and could not be fetched ({error}). Download the folder "
                    f"{self.folder} from {self.repository} at commit {self.commit}, "
                    f"and put it at {target} (OODBENCH_DATA moves the data folder)"
                ) from None
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    def _check_out(self, draft: Path) -> None:
        _git(draft, "init", "--quiet", "--template=")
        _git(draft, "remote", "add", "origin", self.repository)
        (draft / ".git" / "info").mkdir(exist_ok=True)
        (draft / ".git" / "info" / "sparse-checkout").write_text(f"/{self.folder}/\n")
        # No file contents come yet. The checkout then asks for just this folder's, in one pack.
        _git(draft, "fetch", "--progress", "--depth=1", "--filter=blob:none", "origin", self.commit)
        if _git(draft, "rev-parse", f"{self.commit}:{self.folder}") != self.tree:
            raise ob.InputError("its checksum is not the published one")
        _git(draft, "checkout", "--progress", self.commit)
        if _git(draft, "status", "--porcelain"):
            raise ob.InputError("the files written differ from the commit")


def _git(folder: Path, *arguments: str) -> str:
    """Run git, and let its progress and its errors through to standard error."""
    settings = [part for name, value in SETTINGS.items() for part in ("-c", f"{name}={value}")]
    environment = {n: value for n, value in os.environ.items() if n not in REPOSITORY_VARIABLES}
    try:
        return subprocess.run(
            ["git", *settings, *arguments],
            cwd=folder,
            env=environment | {"GIT_TERMINAL_PROMPT": "0"},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout.strip()
    except FileNotFoundError:
        raise ob.InputError("git is not installed") from None
    except subprocess.CalledProcessError:
        raise ob.InputError(f"git {arguments[0]} failed") from None
