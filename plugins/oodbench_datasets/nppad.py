"""NPPAD: simulated accidents of a pressurised water reactor, under the SCOPE paper's protocol."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

import oodbench as ob
from oodbench.toolkit.splits import standard_split
from oodbench_datasets import sensor_faults
from oodbench_datasets.git_folder import GitFolder
from oodbench_datasets.many_files import join_runs, read_ahead

PUBLISHED = GitFolder(
    repository="https://github.com/thu-inet/NuclearPowerPlantAccidentData",
    commit="5aca41d76005a95a4add6b3a1ba9f9c73742c826",
    folder="Operation_csv_data",
    tree="ac0286c7707a5d650a36024d2e336f9517bc5b01",
    size="605 MB",
)
PUBLISHED_CONTENT = "3490e110722646a4197e31de27ce69590d851c4c6f3b08d9028539e0e701fe20"

# The paper joins accidents that differ only in where they happen. Other types stand alone.
FAMILIES = {"LOCAC": "LOCA", "SGATR": "SGTR", "SGBTR": "SGTR", "SLBIC": "MSLB", "SLBOC": "MSLB"}
# Only 25 steam line breaks record these, so their mere presence would give the class away.
PARTIAL_CHANNELS = {"WPCS", "WPMU", "WPFW"}
STEP_SECONDS = 10.0


class Nppad(ob.Dataset):
    """Nuclear power plant accident runs. Families that `known` leaves out are the unknowns."""

    name = "nppad"
    paper = "Qi et al. 2022, Scientific Data 9, 766"
    split_parameters = {"window", "horizon", "known", "family_mean", "unseen"}
    window: int = Field(default=30, ge=1)
    horizon: PositiveInt | Literal["whole"] = "whole"  # in rows; the paper scores whole runs
    known: list[str] = Field(default=["LOCA", "SGTR", "MSLB", "FLB"], min_length=2)
    drop: list[str] = []  # runs to leave out, such as LOCAC/26
    distinct: bool = False  # count each trajectory once
    noise: float = Field(default=0.0, ge=0)  # on every run, as a share of each channel's spread
    drift: float = Field(default=0.0, ge=0)  # on test runs, as such a share each hour
    family_mean: bool = False  # also report the mean of the unknown families' figures
    unseen: bool = False  # true if a model that was trained elsewhere saw none of these units

    @property
    def folder(self) -> Path:
        return ob.data_folder() / "nppad" / PUBLISHED.folder

    def sources(self) -> list[Path]:
        PUBLISHED.fetch_if_absent(self.folder)
        return [self.folder]

    def load(self) -> ob.Units:
        units = self._published()
        if self.drop:
            units = sensor_faults.without(units, self.drop)
        if self.distinct:
            units = sensor_faults.distinct(units)
        if self.noise:
            units = sensor_faults.with_noise(units, self.noise)
        if self.drift:
            units = sensor_faults.with_drifting_twins(units, self.drift * STEP_SECONDS / 3600)
        return units

    def split(self, units: ob.Units, seed: int) -> ob.Split:
        steady = sensor_faults.without_twins(units) if self.drift else units
        split = standard_split(steady, self.known, seed, self.window)
        unknown = set(units.groups) - set(self.known) if self.family_mean else set()
        test = split.test + len(steady.ids) if self.drift else split.test
        families = dict.fromkeys(sorted(unknown), "family-mean")
        return replace(split, test=test, families=families, horizon=self.horizon)

    def _published(self) -> ob.Units:
        files = {
            f"{file.parent.name}/{file.stem}": file
            for file in self.folder.glob("*/*.[cC][sS][vV]")
            if not file.name.startswith(".") and not file.parent.name.startswith(".")
        }
        if not files:
            raise ob.InputError(f"{self.folder} holds no TYPE/SEVERITY.csv files")
        ids = sorted(files)
        names, lengths, rows = join_runs(read_ahead(_read_run, [files[i] for i in ids]))
        channels = max(set(names), key=names.count)
        for run_id, own in zip(ids, names, strict=True):
            if odd := set(own) ^ set(channels):
                how = "has" if min(odd) in own else "lacks"
                raise ob.InputError(f"{files[run_id]} {how} column {min(odd)}, unlike the others")
        units = ob.Units(
            rows=rows,
            ids=ids,
            groups=[FAMILIES.get(files[i].parent.name, files[i].parent.name) for i in ids],
            lengths=lengths,
            channels=channels,
            step_seconds=STEP_SECONDS,
        )
        if units.digest == PUBLISHED_CONTENT:
            return units
        note = (
            f"These {len(ids):,} runs differ from the 1,217 published: figures are not comparable."
        )
        return replace(units, notes=[note])


def _read_run(file: Path) -> tuple[tuple[str, ...], NDArray[np.float32]]:
    """A run's channel names, in alphabetical order, and its rows."""
    from oodbench_datasets.table_files import Format, Table

    table = Table.read(file, Format())
    if "time" not in table.names:
        raise ob.InputError(f"{file}: line 1 must be a header with TIME")
    channels = tuple(sorted({name.upper() for name in table.names} - PARTIAL_CHANNELS - {"TIME"}))
    values = table.numbers(["time", *map(str.lower, channels)])
    times = values[:, 0]
    if (uneven := np.flatnonzero(np.diff(times) != STEP_SECONDS)).size:
        before, after = times[uneven[0] : uneven[0] + 2]
        raise ob.InputError(f"{file}: TIME goes from {before:g} to {after:g}; a step must be 10 s")
    return channels, values[:, 1:].astype(np.float32, order="C")
