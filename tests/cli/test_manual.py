"""The whole manual: its links, the settings of all its commands, and the tutorial as it is printed."""

import json
import re
import shlex
from pathlib import Path

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from workflows import old_run

from falsify.api.launch import one_job
from falsify.cli.main import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'```(\w+)(?: title="(.*?)")?\n(.*?)```', re.DOTALL)
OWN_PROJECT = {"ci", "estimate", "extending", "sweeps"}
"""Pages that speak of the reader's falsify.yaml."""
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def links(page):
    """Those within the repository, each as a path and an anchor."""
    targets = re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def commands(page):
    """The words after `falsify` on each shell line. The files that the page shows are written on the way."""
    for language, name, text in BLOCK.findall(page.read_text("utf-8")):
        if name:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text, encoding="utf-8")
        for line in text.splitlines() if language == "sh" else []:
            if line.startswith("falsify "):
                yield shlex.split(line, comments=True)[1:], line


def jobs(overrides):
    """Of a sweep, enough jobs to hold each listed value once. A range is stood for by its first value."""
    values = []
    for override in OverridesParser.create().parse_overrides(overrides):
        key = override.input_line.partition("=")[0]
        if override.is_range_sweep():
            values.append([f"{key}={next(override.sweep_string_iterator())}"])
        elif override.is_sweep_override():
            values.append([f"{key}={value}" for value in override.sweep_string_iterator()])
        elif not key.startswith("hydra"):
            values.append([override.input_line])
    return [[each[number % len(each)] for each in values] for number in range(max(map(len, values)))]


@each_page
def test_links_lead_to_files_and_headings(page):
    for target, anchor in links(page):
        assert target.is_file(), target
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    assert {target for target, _ in links(PAGES[0])} >= set(PAGES[1:])


@each_page
def test_commands_have_valid_settings(page):
    if page.stem in OWN_PROJECT:
        assert main(["init"]) == 0
    stored = old_run("outputs/stored")
    for (command, *overrides), _ in commands(page):
        if command in ("suite", "replay", "repair", "deploy", "explain"):
            overrides += [f"source={stored}", "config=null"]
        sweeps = "-m" in overrides
        for job in jobs([word for word in overrides if word != "-m"]) if sweeps else [overrides]:
            one_job(command, job).checked()


def test_the_tutorial_runs_as_printed():
    page = ROOT / "docs/tutorial.md"
    for words, line in commands(page):
        assert main(words) == (1 if line.endswith("# exits with 1") else 0), line

    (shown,) = (text for language, _, text in BLOCK.findall(page.read_text("utf-8")) if language == "yaml")
    assert shown == Path("falsify.yaml").read_text()
    (estimate,) = (json.loads(path.read_text()) for path in Path().glob("outputs/*/estimate.json"))
    assert (
        estimate["low"] < 0.023 < estimate["high"]
    )  # By quadrature over friction, of the speed that just stops.
    assert max(Path().glob("outputs/*/replay.csv")).read_text().count(",fixed,") == 50
