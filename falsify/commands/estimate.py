"""`falsify estimate`: the probability of failure under the prior, with a 95% interval."""

from dataclasses import asdict
from typing import Any

from falsify.commands.assemble import read_settings
from falsify.commands.recording import Recording
from falsify.commands.status import Status
from falsify.core.errors import InputError
from falsify.report.probability import metric_rows, show_estimate

_BIASED = {
    "stop_after": "stopping at a number of failures would bias the probability",
    "start_from": "it would replace the prior that the probability is under",
}


def execute(config: dict[str, Any]) -> Status:
    for key, reason in _BIASED.items():
        if config.get(key) is not None:
            raise InputError(f"`falsify estimate` cannot use {key}: {reason}. Set {key}=null.")
    settings = read_settings(config)
    run = Recording(settings, "estimate")
    with run.building() as problem:
        from falsify.estimation.estimator import Estimator  # Bad input should not wait for scikit-learn.

        estimator = Estimator(problem.prior, settings.budget, settings.seed)
        evaluations = run.search(estimator, f"{settings.system.name}_estimate")
        summary = run.summary(evaluations)
        summary["choices"]["sampler"] = "estimate"  # The config's sampler took no part.
        counts = ("simulations", "failures", "errors", "unconverged", "unavoidable", "stopped")
        result = asdict(estimator.estimate(evaluations)) | {key: summary[key] for key in counts}
        run.folder.write_json("estimate.json", result)
        run.folder.write_json("summary.json", summary)
        run.folder.write_table(
            "metrics.csv", ("metric", "value"), [(k, v) for k, _, v in metric_rows(result)]
        )
        run.folder.write_failures(evaluations, run.problem.system.space, {})
    show_estimate(result, summary, run.folder.path)
    return run.status(summary)
