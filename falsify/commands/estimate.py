"""`falsify estimate`: the probability of failure under the prior, with a 95% interval."""

from dataclasses import asdict

from falsify.commands.recording import Recording
from falsify.commands.results import Estimate
from falsify.core.errors import InputError
from falsify.core.settings import Settings
from falsify.report.probability import metric_rows, show_estimate

_BIASED = {
    "stop_after": "stopping at a number of failures would bias the probability",
    "start_from": "it would replace the prior that the probability is under",
}


def estimate(settings: Settings) -> Estimate:
    for key, reason in _BIASED.items():
        if getattr(settings, key) is not None:
            raise InputError(f"`falsify estimate` cannot use {key}: {reason}. Set {key}=null.")
    run = Recording(settings, "estimate")
    with run.building() as problem:
        # Bad input should not wait for scikit-learn.
        from falsify.analysis.probability.estimator import Estimator

        estimator = Estimator(problem.prior, settings.budget, settings.seed)
        evaluations = run.search(estimator, f"{settings.system.label}_estimate")
        summary = run.summary(evaluations)
        summary["choices"]["sampler"] = "estimate"  # The config's sampler took no part.
        counts = ("simulations", "failures", "errors", "unconverged", "unavoidable", "stopped")
        result = asdict(estimator.estimate(evaluations)) | {key: summary[key] for key in counts}
        run.folder.write_json("estimate.json", result)
        run.folder.write_json("summary.json", summary)
        metrics = [(key, value) for key, _, value in metric_rows(result)]
        run.folder.write_table("metrics.csv", ("metric", "value"), metrics)
        failures = run.folder.write_failures(evaluations, run.problem.system.space, {})
    show_estimate(result, summary, run.folder.path)
    return Estimate(**vars(run.result(summary, evaluations, failures)), estimate=result)
