"""The report as text."""

from collections.abc import Iterator

from guardcal.cli.audit.tables import Table, tables
from guardcal.cli.common.output import console, print_table, printable
from guardcal.domain.analysis.audits.detector import AuditQuestion
from guardcal.domain.analysis.audits.report import Report

_GUTTER = 3


def print_report(report: Report, asked: AuditQuestion) -> None:
    out = console()
    for table in tables(report, asked):
        out.print(f"\n{table.title.upper()}\n{table.note}")
        for columns in _columns_that_fit(table, out.width):
            out.print()
            rows = ([row[i] for i in columns] for row in table.rows)
            print_table([table.headers[i] for i in columns], rows)
    # The conclusions come last, because that is the part which stays on the screen.
    for title, sentences in (
        ("WHAT WAS AUDITED", [f"- {fact}" for fact in report.contents]),
        (report.question.upper(), [report.statement]),
        ("WHAT THE DATA SHOWS", [f"- {finding}" for finding in report.findings]),
        ("WHAT THE DATA CANNOT SAY", [f"- {limit}" for limit in report.limits]),
    ):
        if sentences:
            out.print(printable("\n".join(["", title, *sentences])))


def _columns_that_fit(table: Table, width: int) -> Iterator[list[int]]:
    """A wide table goes on below, since folding cells would cut names and thresholds in two."""
    columns = zip(table.headers, *table.rows, strict=True)
    widths = [max(len(str(cell)) for cell in column) + _GUTTER for column in columns]
    keys = list(range(table.keys))
    shown = [*keys, table.keys]
    for column in range(table.keys + 1, len(widths)):
        if sum(widths[i] for i in (*shown, column)) - _GUTTER > width:
            yield shown
            shown = keys
        shown = [*shown, column]
    yield shown
