"""The `report.html` of a sweep's job: its tables alone, since drawing would take longer than most searches."""

from collections.abc import Mapping
from typing import Any

from falsify.report import sheet, tables


def render(summary: Mapping[str, Any]) -> str:
    command = "study out=." if "study" in summary else "run out=. resume=true"
    notes = [
        *(cause["sentence"] for cause in (summary.get("explanation") or {}).get("causes", [])),
        f"{tables.title(summary)} seed={summary['seed']}",
        f"To draw the full report, run this in its folder: falsify {command}",
    ]
    return sheet.html(tables.verdict(summary), notes, tables.of_run(summary))
