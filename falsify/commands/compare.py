"""`falsify compare`: one table and one page over all the runs below some folders."""

from collections.abc import Sequence
from pathlib import Path

from falsify.analysis.comparison import Row, gather
from falsify.commands.results import Comparison
from falsify.commands.settings import CompareOptions
from falsify.commands.status import Status
from falsify.core.errors import InputError
from falsify.core.files import replacing
from falsify.report import comparison, sheet
from falsify.report.illustration import Captioned
from falsify.report.terminal import short_path
from falsify.store.lookup import newest_run
from falsify.store.records import read_record
from falsify.store.run_folder import SWEEP, RunFolder, find_runs, holds_run, require_unused

MOST_NAMED = 5


def compare(options: CompareOptions) -> Comparison:
    require_unused(options.out)
    if not (sources := options.source):
        newest = newest_run()
        sources = [newest.parent if (newest.parent / SWEEP).is_file() else newest]
        print(f"Reading the newest run, {sources[0]}.")
    rows, notes = read_rows(sources)
    with RunFolder.claim(options.out, "compare") as folder:
        return publish(rows, notes, folder)


def read_rows(sources: Sequence[Path]) -> tuple[list[Row], list[str]]:
    """The rows, and notes on the runs that were left out."""
    for source in sources:
        if not source.is_dir():
            raise InputError(f"source={source} is not a folder. Name one that holds runs.")
    found = (path for source in sources for path in find_runs(source) if holds_run(path))
    paths = {path.resolve(): short_path(path) for path in found}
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
        f"{run.path} repeats the settings, the seed and the results of another run." for run in repeats
    ]
    if len(reasons) > MOST_NAMED:
        reasons[MOST_NAMED:] = [f"{len(reasons) - MOST_NAMED:,} more runs."]
    return rows, [f"Left out: {reason}" for reason in reasons]


def publish(rows: Sequence[Row], notes: Sequence[str], folder: RunFolder) -> Comparison:
    from falsify.report import curves, pictures  # Bad input should not wait for Matplotlib.

    tables = {name: folder.write_table(name, *table) for name, table in comparison.csv_tables(rows).items()}
    notes, drawn = [comparison.KEY, *notes], curves.draw(comparison.by_problem(rows))
    captions = {f"curves_{number}.png": caption for number, caption in enumerate(drawn, 1)}
    for name, caption in captions.items():
        with replacing(folder.path / name) as scratch:
            scratch.write_bytes(drawn[caption])
    folder.write_text("comparison.md", comparison.markdown(rows, notes, captions))
    inline = [Captioned(pictures.data_url(png), caption) for caption, png in drawn.items()]
    page = sheet.html(comparison.title(rows), notes, {"Comparison": comparison.table(rows)}, inline)
    folder.write_text("report.html", page)
    advice = f"Next: open {short_path(folder.path) / 'report.html'} for the whole table and the curves."
    comparison.show(rows, [*notes, advice])
    return Comparison(folder.path, Status.DONE, rows=tables["comparison.csv"])
