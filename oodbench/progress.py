"""Shows on standard error how far a run is."""

from rich import progress
from rich.console import Console


class Progress:
    def __init__(self, shown: bool) -> None:
        self.console = Console(
            stderr=True, quiet=not shown, markup=False, emoji=False, soft_wrap=True
        )
        self.bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=self.console,
            transient=True,
            disable=not self.console.is_terminal,
        )
        self.task = self.bar.add_task("", total=None)

    def say(self, line: str) -> None:
        self.console.print(line, highlight=False)

    def show(self, running: list[str]) -> None:
        if described := list(filter(None, running)):
            more = f", and {len(running) - 1} more" if running[1:] else ""
            self.bar.update(self.task, description=described[-1] + more)

    def expect(self, results: int) -> None:
        self.bar.update(self.task, total=results)

    def advance(self) -> None:
        self.bar.advance(self.task)
