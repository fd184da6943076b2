"""The `report.html` of a sweep's job: its tables alone, since drawing would take longer than most searches."""

from collections.abc import Mapping
from typing import Any

from falsify.report import tables
from falsify.report.sheet import Sheet, html


def render(summary: Mapping[str, Any]) -> str:
    metrics = [[label, tables.number(value)] for _, label, value in tables.metric_rows(summary)]
    sheet = Sheet(
        tables.verdict(summary),
        notes=[
            f"{tables.title(summary)} seed={summary['seed']}",
            "To draw the full report, run this in its folder: falsify run out=. resume=true",
        ],
        tables={
            "Requirements": tables.requirement_table(summary),
            "How it fails": tables.finding_table(summary),
            "The search": (["Metric", "Value"], metrics),
        },
    )
    return html(sheet)
