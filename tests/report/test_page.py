"""`report.html` as a browser shows it."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from support import run

from falsify.cases.racing.pictures import draw_scenario
from falsify.cli.main import main
from falsify.report import pictures, scenario

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
MODEL = """
import numpy as np

def simulate(push, idle, road):
    time = np.linspace(0, 1, 50)
    return {"time": time, "x": push * time * (2 if road == "<i>$ice$" else 1)}
"""
NOISY = """
import numpy as np

def cost(gear, seed, **spare):
    return gear - 5.8 + 0.7 * np.random.default_rng(seed).standard_normal()
"""
PLUGINS = """
import falsify
from falsify.analysis.review import Review

class Bare(falsify.System):
    space = falsify.Inputs.declare(speed=[0, 1])
    def simulate(self, ev, noise_seed, gradient=False):
        return falsify.Results(1 + ev[:, 0])

class Game(Bare):
    def review(self, problem, settings, evaluations):
        game = {"avoidable_by_value": 7, "avoidable_by_braking": 0, "worst": [{"id": 0}]}
        return Review({"game": game | {"difficulty": {"hard": {"tests": 7}}}}, {}, {}, {})
"""
CONFIG = """
system:
  name: simulator
  simulate: model.py:simulate
  inputs: {push: [0, 1], idle: [0, 1], road: {choices: [dry, <i>$ice$]}}
  requirements: {near: always (x < 1.5)}
"""
PHONE = """<iframe style="width: 360px; border: 0" srcdoc="{page}"></iframe><script>
onload = () => {{
  const page = frames[0].document, replay = page.querySelector(".replay"), places = [];
  for (const time of [0, 1]) {{
    replay.pauseAnimations();
    replay.setCurrentTime(time);
    replay.ownerSVGElement.setCurrentTime(time);
    places.push(replay.querySelector("rect").getCTM().e);
  }}
  const broken = [...page.images].filter(image => !image.naturalWidth).length;
  document.title = JSON.stringify({{places, broken, width: page.documentElement.scrollWidth}});
}}</script>"""


def headings(page):
    return re.findall("<h2>(.*)</h2>", page)


def test_a_black_box_leads_with_its_cause_and_keeps_users_text_as_text(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "falsify.yaml").write_text(CONFIG)
    _, summary, _ = run(tmp_path / "a", "sampler=random", "budget=400")
    (cause,), page = summary["explanation"]["causes"], (tmp_path / "a/report.html").read_text()
    verdict, sentence, example, _, command = [x for x in capsys.readouterr().out.splitlines() if x][:5]
    assert (verdict[:5], sentence) == ("Found", f"Cause 0: {cause['sentence']}")
    assert re.fullmatch(r"  Smallest example: push=0\.7\d*, road=<i>\$ice\$", example)
    assert command.endswith("falsify replay source=a/causes 'ids=[0]'")
    assert headings(page)[:2] == ["Why it fails", "Where it fails"]
    assert "<i>" not in page
    assert html.escape("road is <i>$ice$") in page
    assert "Orange shading" in page
    assert "Passes and failures over push and road." in page
    assert not re.search("idle|Vacuous|Errored|gradients|Mode|witness", re.sub('base64,[^"]*', "", page))
    low, high = map(float, re.search(r"interval: (.*)% to (.*)%", page).groups())
    assert low < 12.5 < high  # Ice, and a push above 0.75.

    assert main(["explain", "source=a", "budget=400", "out=b"]) == 0
    page, explained = ((tmp_path / "b" / name).read_text() for name in ("report.html", "explain.json"))
    assert headings(page) == ["Why it fails", "Where it is safe"]
    assert html.escape(json.loads(explained)["envelope"]["sentence"]) in page
    assert all(text in page for text in ("Orange shading", "Green is the envelope", "What was not tested"))
    assert "<i>" not in page


def test_an_input_that_the_run_never_varied_gets_no_axis(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.py").write_text("def cost(push, wet):\n    return push * wet - 0.5")
    system = ("system=function", "system.cost=model.py:cost", "system.isolate=false")
    inputs = "system.inputs={push:[0,1],wet:{choices:[0,1],weights:[0,1],nominal:0}}"
    run(tmp_path / "a", *system, inputs, "budget=300", "sampler=random")
    page = (tmp_path / "a/report.html").read_text()
    assert "wet is 1" in page
    assert "The margin against push." in page


def test_inputs_that_a_search_crowds_in_are_not_said_to_matter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.py").write_text(NOISY)
    spare = ",".join(f"spare{i}:[0,1]" for i in range(8))
    system = ("system=function", "system.cost=model.py:cost", "system.isolate=false")
    inputs = f"system.inputs={{{spare},gear:{{low:1,high:5,integer:true}}}}"
    _, summary, _ = run(tmp_path / "a", *system, inputs, "budget=600")
    page = (tmp_path / "a/report.html").read_text()
    assert summary["failures"] > 20
    assert "The margin against gear." in page
    assert "spare" not in re.sub('base64,[^"]*', "", page)


def test_without_causes_it_says_how_to_find_them_and_maps_no_inputs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "falsify.yaml").write_text(CONFIG)
    run(tmp_path / "a", "sampler=random", "budget=40")
    assert capsys.readouterr().out.splitlines()[1].endswith("To find them: `falsify explain source=a`")
    page = (tmp_path / "a/report.html").read_text()
    assert "<code>falsify explain source=.</code>" in page
    assert not {"Why it fails", "Where it fails"} & set(headings(page))


@pytest.mark.parametrize("name", ["Bare", "Game"])
def test_a_system_without_pictures_has_a_page(tmp_path, name):
    (tmp_path / "mine.py").write_text(PLUGINS)
    run(tmp_path / "a", f"system={tmp_path / 'mine.py'}:{name}", "sampler=random", "budget=7")
    page = (tmp_path / "a/report.html").read_text()
    assert "falsify replay source=. 'ids=" in page
    assert "falsify deploy" not in page
    assert ("Pass rate by difficulty" in page) == ("Every failure was avoidable" in page) == (name == "Game")


def test_the_replay_ends_where_the_picture_shows_the_crash():
    position = np.column_stack([np.linspace(0, 10, 31), np.linspace(0, 5, 31)])
    trace = {"position": position, "heading": np.full(31, np.arctan(0.5)), "moment": 15}
    figure, axes = pictures.framed(4.2, 3.8, "x", "y")
    shapes = draw_scenario(axes, np.array([[5.5, 3.0]]), trace, [], 0.5, np.array([1.0, 0.5]), opponent=False)
    drawing = scenario.animated(figure, axes, 0.1, shapes)
    (car,) = drawing.actors
    places = np.array([place.split() for place in car["places"].split(";")], dtype=float)
    # Ten steps at a slope of a half, in pixels that count downwards. The car is 1 m long.
    np.testing.assert_allclose(places[-1] - places[0], car["length"] * np.array([10, -5]) / 3, atol=0.5)
    assert float(car["angles"].split(";")[0]) == pytest.approx(-26.6)
    assert drawing.seconds == pytest.approx(1 + scenario.PAUSE)


@pytest.mark.xdist_group("lqr")
@pytest.mark.parametrize("patience", ["12", "null"])
def test_only_chains_that_sample_have_their_mixing_judged(tmp_path, patience):
    words = ("system=lqr", "prior=fourier", "sampler=ula2", "budget=80", "analysis.budget=0")
    run(tmp_path, *words, f"sampler.patience={patience}")
    page = (tmp_path / "report.html").read_text()
    assert ("R-hat" in page, "copies of one" in page) == (patience == "null", patience != "null")


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.xdist_group("lqr")
def test_it_fits_a_phone_and_its_replays_move(tmp_path):
    run(tmp_path / "a", "system=lqr", "prior=fourier", "sampler=ula2", "budget=100", "analysis.budget=0")
    page = (tmp_path / "a/report.html").read_text()
    assert "The chains" in page
    (tmp_path / "phone.html").write_text(PHONE.format(page=html.escape(page)))
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags = ["--headless", "--no-first-run", f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    flags += [f"--disable-{name}" for name in quiet] + ["--no-sandbox"] * (os.geteuid() == 0)
    command = [CHROMIUM, *flags, (tmp_path / "phone.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(re.search("<title>({.*?})</title>", shown)[1])
    assert seen["width"] <= 360
    assert seen["broken"] == 0
    assert seen["places"][0] != seen["places"][1]
