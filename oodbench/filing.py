"""Decides where a run's results go among those that an output folder already holds.

Code digests change with every release, so the scores decide. A result that agrees with a stored
one changes nothing, seeds join a row only if they are of the same variant, and a row is replaced
only by a fuller or equal run of the same plugins.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from oodbench import results
from oodbench.agreement import Held
from oodbench.digests import digest
from oodbench.results import Protocol, Result

Seeds = dict[int, Held]  # one row's results
Defaults = Mapping[str, Mapping[str, Any]]  # the default settings of a row's components, by kind


@dataclass(frozen=True)
class NewRow:
    seeds: Seeds
    defaults: Defaults
    # A stored seed that was run again, only to learn whether these seeds may join its row.
    witness: Seeds = field(default_factory=dict)

    @property
    def first(self) -> Result:
        return _first(self.seeds)

    @property
    def evidence(self) -> Seeds:
        return self.witness | self.seeds


class Shelves:
    """An output folder's rows. Each suite's are read once for each split of the data."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self._read: dict[tuple[str, str], Shelf] = {}

    def shelf_for(self, new: NewRow) -> "Shelf":
        if (place := _place(new.first)) not in self._read:
            self._read[place] = Shelf(self.out, new.first)
        return self._read[place]


class Shelf:
    """The stored rows of one suite on one split of the data."""

    def __init__(self, out: Path, like: Result) -> None:
        self.out = out
        self.rows: dict[Path, Seeds] = defaultdict(dict)  # by folder
        self.protected: set[Path] = set()  # rows with a damaged file, and those of this run
        for file in results.files_of_suite(out, like.suite):
            found, _ = results.read([file])
            if not found or found[0].file(out) != file or found[0].damaged_file(out):
                self.protected.add(file.parent)
            elif _place(found[0]) == _place(like):
                self.rows[file.parent][found[0].seed] = self._held(found[0])
        self._identities: dict[str, dict[Path, str]] = defaultdict(dict)  # by defaults, by folder

    def witness_for(self, new: NewRow) -> int | None:
        """A stored seed to run again, if nothing else shows whether the new seeds fit its row."""
        own = [row for row in self._namesakes(new) if _may_join(row, new)]
        if any(row.keys() & new.seeds.keys() or _same_fingerprint(row, new) for row in own):
            return None
        return min(sorted(own, key=len)[-1]) if own else None

    def protocol_for(self, new: NewRow) -> Protocol:
        """Under `oms` the trained model decides the positives, and a table's rows share those."""
        own = new.first.protocol
        if not own.model:
            return own
        tables: dict[str, Seeds] = defaultdict(dict)
        for row in self.rows.values():
            tables[_first(row).protocol.id] |= row
        for table in sorted(tables.values(), key=len, reverse=True):
            shared = table.keys() & new.evidence.keys()
            alike = all(table[seed].has_positives_of(new.evidence[seed]) for seed in shared)
            if alike and (shared or _first(table).protocol == own):
                return _first(table).protocol
        if own.id not in tables:
            return own
        positives = [held.digests[0] for held in new.seeds.values()]
        return own.model_copy(update={"model": digest(own.model, positives)[:12]})

    def file(self, new: NewRow) -> list[Result]:
        """Store what is news. Returns the new results, each pointing to its stored units."""
        protocol = self.protocol_for(new)
        for held in new.seeds.values():
            held.result.protocol = protocol
        namesakes = [row for row in self._namesakes(new) if _first(row).protocol == protocol]
        agreed = [_agreed_seeds(row, new) for row in namesakes]
        alike = [r for r, s in zip(namesakes, agreed, strict=True) if _is_same_variant(r, s, new)]
        # A row that has all the new seeds comes first, since then nothing need change.
        home = max(alike, key=lambda r: (r.keys() >= new.seeds.keys(), len(r)), default=None)
        reached = {*new.seeds, *(home or ())}
        replaced = [
            row
            for row in namesakes
            if row is not home and row.keys() <= reached and self._may_replace(row, new)
        ]
        # A replaced row that agrees on some seeds keeps those, and so keeps its folder.
        partly = [r for r, s in zip(namesakes, agreed, strict=True) if s and _among(r, replaced)]
        home = home or next(iter(partly), None)
        if home is None:
            kept = [_first(row).number for row in namesakes if not _among(row, replaced)]
            home = self._new_home(new, max(kept, default=0) + 1, replaced)
        agreed_at_home = (s for row, s in zip(namesakes, agreed, strict=True) if row is home)
        self._write(new, home, next(agreed_at_home, set()))
        for row in replaced:
            if row is not home:
                results.remove(self.out, [held.result for held in row.values()])
                del self.rows[_first(row).folder(self.out)]
        self.protected.add(_first(home).folder(self.out))
        return [held.result.stored_as(home[seed].result) for seed, held in new.seeds.items()]

    def _new_home(self, new: NewRow, number: int, replaced: Sequence[Seeds]) -> Seeds:
        """An empty row, or a replaced one whose folder has the name that the new one would."""
        while True:
            for held in new.seeds.values():
                held.result.number = number
            row = self.rows[new.first.folder(self.out)]
            if not row or _among(row, replaced):
                return row
            number += 1

    def _write(self, new: NewRow, home: Seeds, agreed: set[int]) -> None:
        outdated = [
            seed
            for seed, held in new.seeds.items()
            if seed not in agreed or _says_more(held.result, home[seed].result, seed == min(home))
        ]
        like = _first(home) if home else new.first
        written = [
            (new.seeds[seed].result.in_row_of(like), new.seeds[seed].files[0].parent)
            for seed in outdated
        ]
        if written:
            results.store(self.out, written)
        home |= {result.seed: self._held(result) for result, _ in written}

    def _namesakes(self, new: NewRow) -> list[Seeds]:
        """The rows of this method with these settings, whichever grid they were part of."""
        known, wanted = self._identities[digest(new.defaults)], _identity(new.first, new.defaults)
        for folder in self.rows.keys() - known.keys():
            known[folder] = _identity(_first(self.rows[folder]), new.defaults)
        folders = sorted(folder for folder, identity in known.items() if identity == wanted)
        return [self.rows[folder] for folder in folders if folder in self.rows]

    def _may_replace(self, row: Seeds, new: NewRow) -> bool:
        return _same_plugins(row, new) and _first(row).folder(self.out) not in self.protected

    def _held(self, result: Result) -> Held:
        return Held(result, result.unit_files(self.out))


def _first(row: Seeds) -> Result:
    return row[min(row)].result


def _place(result: Result) -> tuple[str, str]:
    return result.suite, result.protocol.split_id


def _among(row: Seeds, rows: Sequence[Seeds]) -> bool:
    return any(row is other for other in rows)


def _identity(result: Result, defaults: Defaults) -> str:
    """A parameter that was added since a result was stored counts as having had its default."""
    settings = {kind: {**defaults.get(kind, {}), **own} for kind, own in result.settings.items()}
    return digest(result.name_without_grid, settings)


def _agreed_seeds(row: Seeds, new: NewRow) -> set[int]:
    return {s for s, held in new.evidence.items() if s in row and row[s].agrees_with(held)}


def _is_same_variant(row: Seeds, agreed: set[int], new: NewRow) -> bool:
    """No seed disagrees, and either one agrees or both were made from the very same things."""
    if agreed != row.keys() & new.evidence.keys() or not (agreed or _same_fingerprint(row, new)):
        return False
    return agreed >= new.seeds.keys() or _may_join(row, new)


def _same_fingerprint(row: Seeds, new: NewRow) -> bool:
    stored = (held.result.made_from.get("fingerprint") for held in row.values())
    return new.first.made_from["fingerprint"] in stored


def _may_join(row: Seeds, new: NewRow) -> bool:
    """If its scores show that it should. Joining a row of format 1 loses nothing."""
    return _same_plugins(row, new) or not any(held.result.made_from for held in row.values())


def _same_plugins(row: Seeds, new: NewRow) -> bool:
    """Format 1 does not say where a plugin came from, so no file can claim such a row."""
    ours = new.first.made_from["plugins"]
    installed = not any("#" in home for home in ours.values())
    return any(
        held.result.made_from["plugins"] == ours if held.result.made_from else installed
        for held in row.values()
    )


def _says_more(new: Result, stored: Result, keeps_pictures: bool) -> bool:
    """Whether the user has given their scorer other things to record, or another paper."""
    if "scorer" not in new.made_from["plugins"]:
        return False
    if keeps_pictures and new.pictures.keys() != stored.pictures.keys():
        return True
    return (new.paper, new.scorer_report.keys()) != (stored.paper, stored.scorer_report.keys())
