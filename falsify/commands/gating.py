"""The gate's decision as an exit status."""

from falsify.commands.status import Status
from falsify.report.terminal import console
from falsify.requirements.gate import Decision, Gate


def exit_status(decision: Decision, gated: bool) -> Status:
    """Without a gate, only an error counts. Any status but 0 is explained."""
    if decision.gate == Gate.PASSED or not (gated or decision.errored):
        return Status.DONE
    if decision.gate == Gate.FAILED:
        console(stderr=True).print(f"Failed: {decision.reason}", soft_wrap=True)
        return Status.GATE
    console(stderr=True).print(f"No verdict: {decision.reason}", soft_wrap=True)
    return Status.SIMULATOR_ERRED if decision.errored else Status.NO_VERDICT
