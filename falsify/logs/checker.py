"""Reads a log in whichever format it has, and judges it by each requirement."""

from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.logs.alignment import Aligner
from falsify.logs.discovery import BAGS, Entry, find_logs
from falsify.logs.judging import FAILED, Monitor
from falsify.logs.log import Log
from falsify.logs.settings import CheckOptions
from falsify.logs.table import TableReader
from falsify.logs.tally import Failure, Judged
from falsify.requirements.judge import Judge, texts_in
from falsify.requirements.stl.formula import Formula


class Checker:
    def __init__(self, options: CheckOptions, entries: Sequence[Entry]) -> None:
        """For these logs. What would stop them all from being judged is refused now."""
        self.options = options
        self.formulas = Judge.parse(options.system.requirements, options.system.threshold).requirements
        self._monitors = [Monitor(name, self.formulas, options) for name in self.formulas]
        for monitor in self._monitors:
            if not monitor.signals:
                raise InputError(f"Requirement '{monitor.name}' reads no signal of the logs.")
        self._read = _Reader(self.formulas, options, entries)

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


def read_trace(options: CheckOptions, formulas: Mapping[str, Formula]) -> dict[str, Array]:
    """Those of the formulas' signals that the one log has, on the union of their stamps. It must be whole."""
    if len(entries := find_logs(options.logs, options.ignore).logs) != 1:
        raise InputError(f"{options.logs[0]} holds {len(entries)} logs. Name one.")
    log = _Reader(formulas, options, entries)(entries[0])
    if not (names := [name for name, series in log.signals.items() if len(series.time)]):
        raise InputError(
            f"{entries[0].path}: {log.damage or next(iter(log.missing.values()), 'It is empty.')}"
        )
    trace = Aligner(log, options.max_gap, options.on_change).trace(names, padded=False)
    if (
        fault := log.damage
        or trace.fault
        or ("The log has only one instant." if log.end == log.start else "")
    ):
        raise InputError(f"{entries[0].path}: {fault}")
    return trace.signals


class _Reader:
    """Of the signals that these formulas read."""

    def __init__(
        self, formulas: Mapping[str, Formula], options: CheckOptions, entries: Sequence[Entry]
    ) -> None:
        names = (name for formula in formulas.values() for name in formula.signals if name != "time")
        sources = {name: options.signals.get(name, name) for name in names}
        if "time" in options.signals:
            sources["time"] = options.signals["time"]
        texts = {name for formula in formulas.values() for name, _ in texts_in(formula)}
        self._tables = TableReader(sources, texts, options)
        self._read_bag = _bag_reader(sources, options) if any(map(_is_bag, entries)) else None

    def __call__(self, entry: Entry) -> Log:
        if entry.note:
            raise InputError(entry.note)
        return (
            self._read_bag(entry.path) if self._read_bag and _is_bag(entry) else self._tables.read(entry.path)
        )


def _bag_reader(sources: Mapping[str, str], options: CheckOptions) -> Callable[[Path], Log]:
    if not find_spec("rosbags"):
        raise InputError("Reading a bag needs the ros extra: pip install rosbags")
    from falsify.logs.ros.bag import BagReader

    return BagReader(sources, options).read


def _is_bag(entry: Entry) -> bool:
    return not entry.note and (entry.path.suffix.lower() in BAGS or entry.path.is_dir())
