"""Progress bars, which show only in a terminal."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.progress import MofNCompleteColumn, Progress

from guardcal.cli.common.output import console
from guardcal.files.scores import ScoreTable


@contextmanager
def progress(doing: str, total: int | None) -> Iterator[Callable[[int], None]]:
    screen = console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bar:
        task = bar.add_task(doing, total=total)
        yield lambda count: bar.advance(task, count)


def with_progress(parts: Iterable[ScoreTable]) -> Iterator[ScoreTable]:
    with progress("Reading", None) as advance:
        for part in parts:
            yield part
            advance(len(part))
