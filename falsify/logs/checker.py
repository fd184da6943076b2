"""Reads a log in whichever format it has, and judges it by each requirement."""

from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from falsify.core.errors import InputError
from falsify.logs.alignment import Aligner
from falsify.logs.discovery import BAGS, Entry
from falsify.logs.judging import FAILED, Monitor
from falsify.logs.log import Log
from falsify.logs.settings import CheckOptions
from falsify.logs.table import TableReader
from falsify.logs.tally import Failure, Judged
from falsify.requirements.judge import Judge, texts_in


class Checker:
    def __init__(self, options: CheckOptions, entries: Sequence[Entry]) -> None:
        """For these logs. What would stop them all from being judged is refused now."""
        self.options = options
        self.formulas = Judge.parse(options.system.requirements, options.system.threshold).requirements
        self._monitors = [Monitor(name, self.formulas, options) for name in self.formulas]
        for monitor in self._monitors:
            if not monitor.signals:
                raise InputError(f"Requirement '{monitor.name}' reads no signal of the logs.")
        sources = {name: options.signals.get(name, name) for each in self._monitors for name in each.signals}
        if "time" in options.signals:
            sources["time"] = options.signals["time"]
        texts = {name for formula in self.formulas.values() for name, _ in texts_in(formula)}
        self._tables = TableReader(sources, texts, options)
        self._read_bag = _bag_reader(sources, options) if any(map(_is_bag, entries)) else None

    def __call__(self, entry: Entry) -> tuple[Judged, list[Failure]]:
        try:
            return self._judge(entry, self._read(entry))
        except InputError as error:
            reason = str(error).replace(str(entry.path), entry.name)
        except MemoryError:
            reason = "It does not fit in the memory. Split it, or use fewer workers."
        return Judged.unread(entry.name, self.formulas, reason), []

    def _judge(self, entry: Entry, log: Log) -> tuple[Judged, list[Failure]]:
        aligner, verdicts, failures = Aligner(log, self.options.max_gap, self.options.on_change), {}, []
        for monitor in self._monitors:
            verdicts[monitor.name], signals = monitor(log, aligner)
            if verdicts[monitor.name].result == FAILED:
                failures.append(Failure(entry.name, monitor.name, verdicts[monitor.name], signals))
        sources = {name: series.source for name, series in log.signals.items()}
        return Judged(entry.name, verdicts, float(log.end - log.start), sources), failures

    def _read(self, entry: Entry) -> Log:
        if entry.note:
            raise InputError(entry.note)
        return (
            self._read_bag(entry.path) if self._read_bag and _is_bag(entry) else self._tables.read(entry.path)
        )


def _bag_reader(sources: Mapping[str, str], options: CheckOptions) -> Callable[[Path], Log]:
    if not find_spec("rosbags"):
        raise InputError("Reading a bag needs the extra: pip install 'falsify-autonomy[ros]'")
    from falsify.logs.ros.bag import BagReader

    return BagReader(sources, options).read


def _is_bag(entry: Entry) -> bool:
    return not entry.note and (entry.path.suffix.lower() in BAGS or entry.path.is_dir())
