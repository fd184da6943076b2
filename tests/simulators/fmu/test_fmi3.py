"""On a small FMI 3 model in C, which refuses every call that the standard forbids in its state."""

import json
import logging
import math
import re
import shutil
import subprocess
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from own_systems import problem_of, simulate
from scipy.interpolate import PchipInterpolator

from falsify.core.errors import InputError

fmpy = pytest.importorskip("fmpy")
pytestmark = pytest.mark.skipif(
    not shutil.which("gcc") or fmpy.platform != "linux64", reason="needs gcc on Linux"
)

# n tanks: x' = gain u - leak x, where the pump's mode (off, low, high) is the gain (0, 1, 2). `full` is when x[0]
# passed 1. `table` is a matrix that only `copy` reads. The model errs after the time `breaks`.
# Co-simulation takes Euler steps of 0.25 s, and refuses any step that is no multiple of that.
SOURCE = """
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
enum { X = 2, DX, U, LEAK, TABLE, COPY, FULL, BREAKS, Z };
enum { NEW, CONFIGURING, STARTING, EVENT, CONTINUOUS, STEPPING };
typedef struct { double r[16][6], t; uint64_t n; int64_t mode; int state, stepped; char text[20]; } M;
static size_t size(M *m, unsigned v) { return v <= LEAK ? m->n : v <= COPY ? 6 : 1; }
static void update(M *m) {
  for (int i = 0; i < m->n; i++) m->r[DX][i] = (m->mode / 10 - 1) * m->r[U][i] - m->r[LEAK][i] * m->r[X][i];
  memcpy(m->r[COPY], m->r[TABLE], sizeof m->r[COPY]); }
void *fmi3InstantiateModelExchange() {
  M *m = calloc(1, sizeof *m); m->n = 2; m->mode = 20; m->r[BREAKS][0] = m->r[FULL][0] = 99;
  for (int i = 0; i < 6; i++) m->r[U][i] = m->r[TABLE][i] = i + 1;
  return m; }
void *fmi3InstantiateCoSimulation() { M *m = fmi3InstantiateModelExchange(); m->stepped = 1; return m; }
void fmi3FreeInstance(M *m) { free(m); }
int fmi3EnterConfigurationMode(M *m) { if (m->state) return 3; m->state = CONFIGURING; return 0; }
int fmi3ExitConfigurationMode(M *m) { m->state = NEW; return 0; }
int fmi3EnterInitializationMode(M *m) { if (m->state) return 3; m->state = STARTING; return 0; }
int fmi3ExitInitializationMode(M *m) { m->state = m->stepped ? STEPPING : EVENT; return 0; }
int fmi3EnterEventMode(M *m) { if (m->state != CONTINUOUS) return 3; m->state = EVENT; return 0; }
int fmi3EnterContinuousTimeMode(M *m) { m->state = CONTINUOUS; return 0; }
int fmi3SetUInt64(M *m, unsigned *v, size_t n, uint64_t *x) { m->n = *x; return m->state == CONFIGURING ? 0 : 3; }
int fmi3SetInt64(M *m, unsigned *v, size_t n, int64_t *x) { m->mode = *x; return m->state == CONTINUOUS ? 3 : 0; }
int fmi3GetInt64(M *m, unsigned *v, size_t n, int64_t *x) { while (n--) x[n] = m->mode; return 0; }
int fmi3SetString(M *m, unsigned *v, size_t n, char **x) { strncpy(m->text, *x, 19); return 0; }
int fmi3GetString(M *m, unsigned *v, size_t n, char **x) { while (n--) x[n] = m->text; return 0; }
int fmi3SetFloat64(M *m, unsigned *v, size_t n, double *x, size_t k) {
  for (; n--; v++) {
    if (*v != U && *v != LEAK && m->state > STARTING || *v == LEAK && m->state == CONTINUOUS) return 3;
    for (int i = 0; i < size(m, *v); i++, k--) m->r[*v][i] = *x++; }
  return k ? 3 : 0; }
int fmi3GetFloat64(M *m, unsigned *v, size_t n, double *x, size_t k) {
  for (update(m); n--; v++) for (int i = 0; i < size(m, *v); i++, k--) *x++ = m->r[*v][i];
  return k ? 3 : 0; }
int fmi3SetTime(M *m, double t) { m->t = t; return t > m->r[BREAKS][0] ? 3 : 0; }
int fmi3GetNumberOfContinuousStates(M *m, size_t *n) { *n = m->n; return 0; }
int fmi3GetNumberOfEventIndicators(M *m, size_t *n) { *n = 1; return 0; }
int fmi3GetEventIndicators(M *m, double *z) { *z = m->r[X][0] - 1; return 0; }
int fmi3GetContinuousStates(M *m, double *x, size_t n) { memcpy(x, m->r[X], 8 * n); return n == m->n ? 0 : 3; }
int fmi3SetContinuousStates(M *m, double *x, size_t n) { memcpy(m->r[X], x, 8 * n); return 0; }
int fmi3GetContinuousStateDerivatives(M *m, double *d, size_t n) { update(m); memcpy(d, m->r[DX], 8 * n); return 0; }
int fmi3GetNominalsOfContinuousStates(M *m, double *x, size_t n) { memset(x, 0, 8 * n); return 0; }
int fmi3UpdateDiscreteStates(M *m) { if (m->r[X][0] >= 1) m->r[FULL][0] = fmin(m->r[FULL][0], m->t); return 0; }
int fmi3DoStep(M *m, double t, double h, bool a, bool *event, bool *end, bool *early, double *reached) {
  if (*early = !strcmp(m->text, "return")) { *reached = t; return 0; }
  if (fabs(remainder(h, 0.25)) > 1e-12 || fabs(t - m->t) > 1e-12 || t + h > m->r[BREAKS][0]) return 3;
  for (; m->t < t + h - 0.1; m->t += 0.25) { update(m); for (int i = 0; i < m->n; i++) m->r[X][i] += m->r[DX][i] / 4; }
  return 0; }
"""
EACH, MATRIX = (
    '<Dimension valueReference="1"/></Float64>',
    '<Dimension start="2"/><Dimension start="3"/></Float64>',
)
DESCRIPTION = f"""<fmiModelDescription fmiVersion="3.0" modelName="m" instantiationToken="1" {{}}>{{}}
<TypeDefinitions><EnumerationType name="Pump">
<Item name="stopped" value="10"/><Item name="low" value="20"/><Item name="high" value="30"/>
</EnumerationType></TypeDefinitions><DefaultExperiment stopTime="2" stepSize="0.25"/><ModelVariables>
<Float64 name="time" valueReference="0" causality="independent"/>
<UInt64 name="n" valueReference="1" causality="structuralParameter" start="2" min="1" max="6"/>
<Float64 name="x" valueReference="2" causality="output" initial="exact" start="0">{EACH}
<Float64 name="der(x)" valueReference="3" derivative="2">{EACH}
<Float64 name="u" valueReference="4" causality="input" start="1 2"><Alias name="inflow"/>{EACH}
<Float64 name="leak" valueReference="5" causality="parameter" variability="tunable" start="0" min="0">{EACH}
<Float64 name="table" valueReference="6" causality="parameter" start="1 2 3 4 5 6">{MATRIX}
<Float64 name="copy" valueReference="7" causality="output">{MATRIX}
<Float64 name="full" valueReference="8" causality="output" variability="discrete"/>
<Float64 name="pipe.breaks" valueReference="9" causality="parameter" start="99"/>
<Enumeration name="pump" valueReference="11" causality="input" declaredType="Pump" start="20"/>
<Enumeration name="mode" valueReference="12" causality="output" declaredType="Pump"/>
<String name="order" valueReference="13" causality="input"><Start value=""/></String>
<String name="heard" valueReference="14" causality="output"/>
</ModelVariables><ModelStructure><ContinuousStateDerivative valueReference="3"/></ModelStructure>
</fmiModelDescription>"""
EXCHANGE = '<ModelExchange modelIdentifier="m"/>'
VARIABLE = '<CoSimulation modelIdentifier="m" canHandleVariableCommunicationStepSize="true"'
STEPPED = f'{VARIABLE} fixedInternalStepSize="0.25"/>'
KINDS = {
    "both": ("", EXCHANGE + STEPPED),
    "exchange": ("", EXCHANGE),
    "stepped": ("", STEPPED),
    "plain": ("", '<CoSimulation modelIdentifier="m"/>'),
    "constant": ('generationTool="Simulink (R2022b)"', '<CoSimulation modelIdentifier="m"/>'),
    "kit": ('generationTool="Simulink 9 with FMI Kit"', f"{VARIABLE}/>"),
}
INTERFACES = pytest.mark.parametrize("interface", ["co_simulation", "model_exchange"])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fmi3")
    functions = set(re.findall(r"def (fmi3\w+)\(", Path(fmpy.fmi3.__file__).read_text()))
    idle = "".join(f"int {name}() {{ return 0; }}\n" for name in functions if f"{name}(" not in SOURCE)
    (folder / "m.c").write_text(SOURCE + idle)
    subprocess.run(["gcc", "-shared", "-fPIC", "-w", "m.c", "-o", "m.so", "-lm"], cwd=folder, check=True)
    for kind, parts in KINDS.items():
        with zipfile.ZipFile(folder / f"{kind}.fmu", "w") as archive:
            archive.write(folder / "m.so", "binaries/x86_64-linux/m.so")
            archive.writestr("modelDescription.xml", DESCRIPTION.format(*parts))

    def config(requirements="always x[0] < 0", kind="both", ev=None, **system):
        system |= {
            "name": "fmu",
            "path": f"{folder}/{kind}.fmu",
            "requirements": requirements,
            "isolate": False,
        }
        settings = {"system": system} | ({"ev": {"name": "signal", **ev}} if ev else {})
        (folder / "config.yaml").write_text(json.dumps(settings))
        return f"config={folder}/config.yaml"

    return config


def signals(ev, *words):
    with problem_of(*words) as problem:
        return problem.system.record(np.array([ev], float), np.zeros(1, np.uint32)).details["signals"][0]


@INTERFACES
def test_an_element_is_set_and_the_others_keep_their_start_values(model, interface):
    config = model("always x[0] + 10 * x[1] < 0", inputs={"u[0]": [0, 9]}, interface=interface)
    assert simulate([[3]], config).cost == pytest.approx([2 * (3 + 10 * 2)])


def test_a_whole_array_is_an_input_for_each_element_that_is_not_named(model):
    read = "always copy[0][1] + 10 * copy[1,0] + 100 * copy[1][2] < 0"
    config = model(read, inputs={"table": [0, 9], "table[0,1]": [7, 8]}, kwargs={"table[1][2]": 5})
    with problem_of(config) as problem:
        assert problem.system.space.names == (
            "table[0][0]",
            "table[0][2]",
            "table[1][0]",
            "table[1][1]",
            "table[0,1]",
        )
    assert simulate([[0, 0, 3, 0, 7]], config).cost == [7 + 30 + 500]


def test_a_fixed_matrix_lies_row_by_row_under_a_searched_element(model):
    read = "always copy[0][2] + 10 * copy[1][0] + 100 * copy[1][1] < 0"
    config = model(read, inputs={"table[1][1]": [0, 9]}, kwargs={"table": [[0, 0, 7], [8, 0, 0]]})
    assert simulate([[9]], config).cost == [7 + 80 + 900]


@INTERFACES
def test_a_structural_parameter_sizes_the_arrays_of_each_scenario(model, interface):
    inputs = {"n": {"low": 3, "high": 5, "integer": True}, "x": [0, 9], "u[4]": [0, 9]}
    config = model("always x[2] < 0", inputs=inputs, interface=interface)
    ev = [[3, 0, 0, 1, 9, 9, 9], [5, 0, 0, 2, 9, 9, 9]]
    assert simulate(ev, config).cost == pytest.approx([1 + 2 * 3, 2 + 2 * 3])
    config = model("always x[5] < 0", inputs={"u[0]": [0, 1]}, kwargs={"n": 6}, interface=interface)
    assert simulate([[0]], config).cost == pytest.approx([2 * 6])


@INTERFACES
def test_signals_drive_a_whole_array_and_an_enumeration_by_name(model, interface):
    ev = {"signals": {"u": [0, 9], "pump": {"choices": ["high", "stopped"]}}, "points": 2}
    config = model("always (mode == 'high' -> x[1] < 0)", ev=ev, interface=interface)
    trace = signals([0, 0, 3, 5, 1, 0], config)
    assert trace["x[1]"][-1] == pytest.approx(0 * 3 + 2 * 5, abs=1e-3)
    assert trace["mode"][[0, -1]].tolist() == ["stopped", "high"]


def test_an_enumeration_is_a_number_too_and_a_text_passes_through(model):
    assert simulate([[1]], model("always mode < 0", inputs={"pump": {"choices": [10, 30]}})).cost == [30]
    config = model(
        "eventually heard == 'go'", ev={"signals": {"order": {"choices": ["wait", "go"]}}, "points": 2}
    )
    assert (simulate([[0, 0], [0, 1]], config).cost > 0).tolist() == [True, False]


@pytest.mark.parametrize("interpolation", ["hold", "linear", "pchip"])
def test_model_exchange_follows_a_signal_between_coarse_samples(model, interpolation):
    rng = np.random.default_rng(0)
    ev = {"signals": {"u[0]": [0, 1]}, "points": 5, "interpolation": interpolation, "timing": "free"}
    values, inner = (
        rng.uniform(0, 1, (8, 5)),
        np.sort(rng.uniform(0, 2, (8, 4 if interpolation == "hold" else 3))),
    )
    knots = np.pad(inner, [(0, 0), (1, 1)], constant_values=(0, 2))
    area = {
        "hold": lambda t, u: np.diff(t) @ u,
        "linear": lambda t, u: np.trapezoid(u, t),
        "pchip": lambda t, u: float(PchipInterpolator(t, u).integrate(0, 2)),
    }[interpolation]
    for solver in ("cvode", "rk4"):
        results = simulate(
            np.hstack([values, inner]), model(ev=ev, step=2, solver=solver), "system.tolerance=1e-9"
        )
        assert results.cost == pytest.approx(list(map(area, knots, values)), abs=1e-6)


def test_a_held_and_a_smooth_signal_share_an_array_and_a_tunable_parameter_jumps(model):
    forms = {"u[0]": {"low": 0, "high": 2, "interpolation": "linear"}, "u[1]": [0, 9], "leak[1]": [0, 9]}
    config = model("always x[0] + x[1] < 0", ev={"signals": forms, "points": 2}, kind="exchange", step=2)
    trace = signals([0, 2, 4, 0, 0, 1], config)
    assert [trace["x[0]"][-1], trace["x[1]"][-1]] == pytest.approx([2, 4 / math.e], abs=1e-3)


@pytest.mark.parametrize(
    ("solver", "factor"),
    [
        ("euler", 1 - 0.5),
        ("rk4", sum((-0.5) ** k / math.factorial(k) for k in range(5))),
        ("cvode", math.exp(-0.5)),
    ],
)
def test_each_solver_has_its_own_decay_in_a_step(model, solver, factor):
    config = model("always x[0] > 0", inputs={"leak[0]": [0, 9]}, kwargs={"u": 0, "x": [1, 0]}, solver=solver)
    assert simulate([[2]], config, "system.tolerance=1e-11").cost == pytest.approx([-(factor**8)], abs=1e-8)


def test_an_unstable_solver_is_not_confirmed(model):
    config = model("always abs(x[0]) < 2", inputs={"leak[0]": [0, 30]}, solver="euler")
    ev, seeds = np.array([[30.0]]), np.zeros(1, np.uint32)
    with problem_of(config) as problem, closing(problem.system.refined()) as finer:
        assert problem.system.simulate(ev, seeds).cost > 0
        assert finer.simulate(ev, seeds).cost == pytest.approx([1 / 30 - 2], abs=1e-5)


@pytest.mark.parametrize(("solver", "when"), [("cvode", 1 / 3), ("euler", 0.5)])
def test_a_state_event(model, solver, when):
    trace = signals([3], model("always full > 0", inputs={"u[0]": [0, 9]}, solver=solver))
    assert trace["full"][-1] == pytest.approx(when)


@pytest.mark.parametrize(
    ("kind", "times", "level"),
    [
        ("stepped", [0, 0.5, 0.75, 1, 1.5, 2], 0.75 * 1 + 0.75 * 2 + 0.5 * 4),
        ("kit", [0, 0.5, 0.75, 1, 1.5, 2], 0.75 * 1 + 0.75 * 2 + 0.5 * 4),
        ("constant", [0, 0.5, 1, 1.5, 2], 1 * 1 + 0.5 * 2 + 0.5 * 4),
    ],
)
def test_every_step_is_a_multiple_of_the_internal_one(model, caplog, kind, times, level):
    config = model(kind=kind, ev={"signals": {"u[0]": [0, 9]}, "points": 3}, step=0.6, duration=2.1)
    with caplog.at_level(logging.WARNING):
        trace = signals([1, 2, 4], config)
    assert trace["time"].tolist() == times
    assert trace["x[0]"][-1] == level
    assert "system.step is taken as 0.5" in caplog.text


def test_a_step_that_the_model_only_prefers_does_not_bind(model, caplog):
    with problem_of(model(inputs={"u[0]": [0, 9]}, kind="plain", step=0.1)):
        assert "prefers steps of 0.25 s" in caplog.text


def test_very_many_internal_steps_are_announced(model, caplog):
    with problem_of(model(inputs={"u[0]": [0, 9]}, step=10**6, duration=10**9)):
        assert "4e+09 internal steps" in caplog.text


def test_an_early_return_is_no_finished_step(model):
    config = model("always x[0] < 99", inputs={"u[0]": [0, 9]}, kwargs={"order": "return"})
    assert "stopped at 0 s of 2" in simulate([[1]], config).details["message"][0]


def test_a_step_below_the_internal_one_chooses_model_exchange(model):
    trace = signals([1], model(inputs={"u[0]": [0, 9]}, step=0.1))
    assert trace["x[0]"][:3] == pytest.approx([0, 0.1, 0.2])


@INTERFACES
def test_a_fault_leaves_an_earlier_failure_standing_but_no_pass(model, interface):
    inputs = {"u[0]": [0, 9], "pipe.breaks": [0, 9]}
    config = model("always[0,0.5] x[0] < 1", inputs=inputs, interface=interface)
    results = simulate([[4, 1.1], [1, 1.1], [1, 9]], config)
    assert results.cost == pytest.approx([1, np.nan, -0.5], nan_ok=True)
    assert "failed after 1 s of 2" in results.details["message"][1]


def test_a_mapping_holds_the_parts_of_a_bus(model):
    results = simulate(
        [[0]], model("always x[0] < 1", inputs={"u[0]": [0, 9]}, kwargs={"pipe": {"breaks": 0.6}})
    )
    assert "failed after 0.5 s" in results.details["message"][0]


def test_a_fixed_value_can_be_tuned(model):
    with problem_of(model(inputs={"u[1]": [0, 9]}, kwargs={"u": 1.0})) as problem:
        problem.system.tune({("kwargs", "u"): 3.0})
        assert problem.system.simulate(np.zeros((1, 1)), np.zeros(1, np.uint32)).cost == [6]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"inputs": {"u[2]": [0, 1]}}, "no element 'u[2]', only u[0..1]"),
        ({"inputs": {"table[1]": [0, 1]}}, "only table[0..1][0..2]"),
        ({"inputs": {"u[0]": [0, 1], "inflow[0]": [0, 1]}}, "'u[0]' is the same as 'inflow[0]'"),
        ({"inputs": {"u": [0, 1]}, "kwargs": {"u": 1}}, "'u' is given twice"),
        ({"inputs": {"leak": [-1, 1]}}, "min=0 for 'leak'"),
        ({"inputs": {"n": {"choices": [2, 7]}}}, "max=6 for 'n'"),
        ({"inputs": {"n": [2, 4]}}, "integer: true"),
        (
            {"inputs": {"pump": {"choices": ["low", "hihg"]}}},
            "takes stopped (10), low (20), high (30), not 'hihg'",
        ),
        ({"inputs": {"pump": {"low": 10, "high": 30, "integer": True}}}, "high (30), not 11"),
        ({"kwargs": {"table": [[1, 2], [3, 4], [5, 6]]}}, "shape (3, 2), but the FMU's has (2, 3)"),
        ({"kwargs": {"pipe.breaks": [1, 2]}}, "takes numbers, not [1, 2]"),
        ({"kwargs": {"copy": 1}}, "no variable 'copy[0][0]' that can be set"),
        ({"ev": {"signals": {"n": {"choices": [1, 2]}}}}, "no variable 'n' that can be driven by a signal"),
        ({"requirements": "always x < 1"}, "'x' is an array. Name one of its elements, as in `x[0]`"),
        (
            {"requirements": "always x[1] < 1", "inputs": {"n": {"choices": [1, 2]}}},
            "Not every scenario has 'x[1]'",
        ),
        ({"requirements": "always mode != 'hihg'"}, "never 'hihg'. Its values are: stopped, low, high"),
        ({"kind": "stepped", "solver": "euler"}, "co-simulation only"),
        ({"kind": "exchange", "interface": "co_simulation"}, "model exchange only"),
        ({"solver": "euler", "interface": "co_simulation"}, "its own solver"),
        ({"kind": "constant", "step": 0.1}, "a multiple of 0.25"),
    ],
)
def test_bad_settings(model, settings, message):
    config = model(**{"inputs": {"x[0]": [0, 1]}} | settings)
    with pytest.raises(InputError, match=re.escape(message)), problem_of(config):
        pass
