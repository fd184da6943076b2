"""`falsify run`: search, classify what was found, and report it."""

from dataclasses import replace

from falsify.commands.assemble import build_sampler
from falsify.commands.conclusion import conclude, show
from falsify.commands.recording import Recording
from falsify.commands.results import Run, load
from falsify.core.settings import Settings


def run(settings: Settings) -> Run:
    recording = Recording(settings)
    if settings.out and (summary := recording.finished()):
        show(summary, settings, settings.out)
        return replace(load(settings.out), summary=summary, ending=recording.status(summary))
    with recording.building() as problem:
        sampler = build_sampler(settings, problem, recording.read_history())
        evaluations = recording.search(sampler, f"{settings.system.label}_{settings.sampler.label}")
        summary, failures = conclude(recording, sampler, evaluations)
    show(summary, settings, recording.folder.path)
    return recording.result(summary, evaluations, failures)
