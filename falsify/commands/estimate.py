"""`falsify estimate`: the probability of failure under the prior, with a 95% interval."""

from dataclasses import asdict

from falsify.commands.recording import Recording
from falsify.commands.results import Estimate
from falsify.core.errors import InputError
from falsify.core.settings import Settings
from falsify.report.probability import metric_rows, page, show_estimate
from falsify.report.terminal import activity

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
        from falsify.analysis.probability.result import monte_carlo_interval

        estimator = Estimator(problem, settings.budget, settings.seed)
        evaluations = run.search(estimator, f"{settings.system.label}_estimate")
        summary = run.summary(evaluations)
        summary["choices"]["sampler"] = "estimate"  # The config's sampler took no part.
        counts = ("simulations", "failures", "errors", "unconverged", "unavoidable", "stopped")
        final = estimator.estimate(evaluations)
        low, high = monte_carlo_interval(final, len(evaluations))
        result = asdict(final) | {"monte_carlo": {"low": low, "high": high}} | {k: summary[k] for k in counts}
        run.folder.write_json("estimate.json", result)
        run.folder.write_json("summary.json", summary)
        metrics = [(key, value) for key, _, value in metric_rows(result)]
        run.folder.write_table("metrics.csv", ("metric", "value"), metrics)
        failures = run.folder.write_failures(evaluations, run.problem.system.space, {})
        pictures = {}
        if settings.report == "full":
            with activity("Drawing the report"):
                from falsify.report.probability_pictures import draw  # Matplotlib is slow to import.

                pictures = draw(result, estimator.course(evaluations))
        run.folder.write_text("report.html", page(result, summary, pictures))
    show_estimate(result, summary, run.folder.path)
    return Estimate(**vars(run.result(summary, evaluations, failures)), estimate=result)
