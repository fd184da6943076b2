"""`falsify compare`: one table and one page over all the runs below some folders."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from falsify.analysis.comparison import Row, gather
from falsify.commands.assemble import check
from falsify.commands.source import newest_run
from falsify.commands.status import Status
from falsify.core.errors import InputError
from falsify.core.files import replacing
from falsify.core.section import AbsolutePath, Section
from falsify.report import comparison
from falsify.report.sheet import Sheet, html, markdown
from falsify.report.terminal import short_path
from falsify.store.records import read_record
from falsify.store.run_folder import SWEEP, RunFolder, find_runs, holds_run, make_folder, require_unused

MOST_NAMED = 5


class Config(Section):
    source: Annotated[
        list[AbsolutePath] | None, BeforeValidator(lambda v: v if v is None or isinstance(v, list) else [v])
    ]
    out: AbsolutePath | None


def execute(config: dict[str, Any]) -> Status:
    settings = check(Config, config)
    if settings.out:
        require_unused(settings.out)
    if not (sources := settings.source):
        newest = newest_run()
        sources = [newest.parent if (newest.parent / SWEEP).is_file() else newest]
        print(f"Reading the newest run, {sources[0]}.")
    rows, notes = read_rows(sources)
    folder = RunFolder(make_folder(settings.out, "compare"))
    with folder.locked():
        require_unused(folder.path)
        publish(rows, notes, folder)
    return Status.DONE


def read_rows(sources: Sequence[Path]) -> tuple[list[Row], list[str]]:
    """The rows, and notes on the runs that were left out."""
    for source in sources:
        if not source.is_dir():
            raise InputError(f"source={source} is not a folder. Name one that holds runs.")
    paths = {
        path.resolve(): short_path(path)
        for source in sources
        for path in find_runs(source)
        if holds_run(path)
    }
    records, reasons = [], []
    for path in paths.values():
        try:
            records.append(read_record(path))
        except InputError as error:
            reasons.append(str(error))
    if not records:
        named = ", ".join(map(str, sources))
        raise InputError(f"There is no finished run in {named}. {''.join(reasons[:1])}".rstrip())
    rows, repeats = gather(records)
    reasons += [
        f"{record.path} repeats the settings, the seed and the results of another run." for record in repeats
    ]
    notes = [f"Left out: {reason}" for reason in reasons[:MOST_NAMED]]
    return rows, notes + [f"Left out: {len(reasons) - MOST_NAMED:,} more runs."] * (len(reasons) > MOST_NAMED)


def publish(rows: Sequence[Row], notes: Sequence[str], folder: RunFolder) -> None:
    from falsify.report import curves  # Matplotlib is slow to import, and bad input should not wait for it.

    for name, (header, lines) in comparison.csv_tables(rows).items():
        folder.write_table(name, header, lines)
    notes = [comparison.KEY, *notes]
    pictures = curves.draw(comparison.by_problem(rows))
    sheet = Sheet(comparison.title(rows), notes, {"Comparison": comparison.table(rows)}, pictures)
    for picture in pictures:
        with replacing(folder.path / picture.name) as scratch:
            scratch.write_bytes(picture.png)
    folder.write_text("comparison.md", markdown(sheet))
    folder.write_text("report.html", html(sheet))
    comparison.show(
        rows,
        [*notes, f"Next: open {short_path(folder.path) / 'report.html'} for the whole table and the curves."],
    )
