"""Progress: a live bar on a terminal and in notebooks, plain lines elsewhere, or silence."""

import sys
import time
from datetime import timedelta

from outfold.execution.jobs import Job, Outcome


class Progress:
    """Shows nothing. Subclasses fill in `show`."""

    seconds_between_updates = 0.0

    def __init__(self) -> None:
        self.done = self.total = 0
        self.latest = "starting"
        self.started = time.perf_counter()
        self._shown_at = -float("inf")
        self._shown = 0

    def open(self) -> None:
        pass

    def advance(self, job: Job, outcome: Outcome, remaining: int) -> None:
        self.done += 1
        self.total = self.done + remaining
        stage = "all rows" if job.fold is None else f"fold {job.fold + 1}"
        self.latest = f"{job.member.name}, {stage}" + (" failed" if outcome.failure else "")
        if time.perf_counter() - self._shown_at >= self.seconds_between_updates:
            self._update()

    def close(self) -> None:
        if self._shown < self.done:
            self._update()

    def show(self) -> None:
        pass

    def line(self) -> str:
        elapsed = timedelta(seconds=round(time.perf_counter() - self.started))
        return f"{elapsed}  {self.done}/{self.total} fits  {self.latest}"

    def _update(self) -> None:
        self._shown_at, self._shown = time.perf_counter(), self.done
        self.show()


class PlainLines(Progress):
    seconds_between_updates = 2.0

    def show(self) -> None:
        print(self.line(), file=sys.stderr, flush=True)


class TerminalBar(Progress):
    def open(self) -> None:
        from rich import progress
        from rich.console import Console

        self._bar = progress.Progress(
            progress.TimeElapsedColumn(),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TextColumn("fits  {task.description}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._row = self._bar.add_task(self.latest, total=None)
        self._bar.start()

    def show(self) -> None:
        self._bar.update(self._row, completed=self.done, total=self.total, description=self.latest)

    def close(self) -> None:
        self._bar.stop()


class NotebookBar(Progress):
    """Rewrites one output cell, which needs no widgets."""

    seconds_between_updates = 0.2

    def open(self) -> None:
        from IPython.display import DisplayHandle

        self._cell = DisplayHandle()
        self._cell.display({"text/plain": self.line()}, raw=True)

    def show(self) -> None:
        bar = ("█" * (30 * self.done // self.total)).ljust(30, "░")
        self._cell.update({"text/plain": f"{bar}  {self.line()}"}, raw=True)


def make_progress(verbose: int) -> Progress:
    if not verbose:
        return Progress()
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return NotebookBar()
    return TerminalBar() if sys.stderr.isatty() else PlainLines()
