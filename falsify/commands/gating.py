"""The gate's decision as an exit status."""

from falsify.commands.status import Status
from falsify.report.terminal import console
from falsify.requirements.gate import Decision, Gate


def exit_status(decision: Decision, gated: bool) -> Status:
    """Without a gate, only an error counts. Status 3 is always explained."""
    if not (gated or decision.errored):
        return Status.DONE
    if decision.gate != Gate.PASSED:
        heading = "Failed" if decision.gate == Gate.FAILED else "No verdict"
        console(stderr=True).print(f"{heading}: {decision.reason}", soft_wrap=True)
    return Status(decision.gate)
