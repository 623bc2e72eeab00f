"""Figures that a suite quotes from a paper. They are stored and shown apart from measured ones."""

from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from oodbench.parameters import STRICT
from oodbench.results import write_atomically
from oodbench.tables import Table

FILE = "quoted.json"


class Quoted(BaseModel):
    model_config = STRICT

    source: str = Field(min_length=1)
    rows: dict[str, dict[str, float]] = Field(min_length=1)  # by method, and then by metric

    def table(self) -> Table:
        metrics = list(dict.fromkeys(name for figures in self.rows.values() for name in figures))
        cells = [
            [method, *(f"{figures[name]:g}" if name in figures else "" for name in metrics)]
            for method, figures in self.rows.items()
        ]
        return Table(
            f"Quoted from {self.source}, and not measured here", ["Method", *metrics], cells
        )

    def store(self, table: Path) -> None:
        write_atomically(table / FILE, f"{self.model_dump_json(indent=1)}\n".encode())


def read_quoted(table: Path) -> Quoted | None:
    """A damaged file is as none: the next run writes it again."""
    try:
        return Quoted.model_validate_json((table / FILE).read_bytes())
    except (OSError, ValidationError):
        return None
