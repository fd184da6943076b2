"""On a small FMU in C, for what PythonFMU cannot export: model exchange, discarded steps and limits."""

import ctypes
import math
import shutil
import subprocess
import zipfile
from contextlib import closing

import numpy as np
import pytest
from own_systems import problem_of, simulate

from falsify.core.errors import InputError

fmpy = pytest.importorskip("fmpy")
pytestmark = pytest.mark.skipif(
    not shutil.which("gcc") or fmpy.platform != "linux64", reason="needs gcc on Linux"
)

# x' = -rate x, by Euler steps of 0.25 s in co-simulation. `laps` counts seconds, and the third ends the model.
# Co-simulation adds the integral of In1[1,1] to x. Each instance leaks a thread key, as OpenModelica's do.
# After the time `stall` the model discards its steps, and after `quit` it asks to end without an event.
# At a rate of 7 it schedules its first event for the start itself.
SOURCE = """
#include <pthread.h>
#include <stdlib.h>
pthread_key_t mmc_thread_data_key;
enum { X, DX, RATE, LAPS, STALL, QUIT, TIME, DONE, IN = 8, SLOPE = 12, SIZE = 16 };
typedef struct { int again, end, nominals, states, timed; double next; } Events;
void *fmi2Instantiate() {
  if (pthread_key_create(&mmc_thread_data_key, 0)) return 0;
  double *m = calloc(SIZE, sizeof *m); m[X] = m[RATE] = 1; m[STALL] = m[QUIT] = 99; return m; }
void fmi2FreeInstance(double *m) { free(m); }
int fmi2GetReal(double *m, unsigned *v, size_t n, double *x) { while (n--) x[n] = m[v[n]]; return 0; }
int fmi2SetReal(double *m, unsigned *v, size_t n, double *x) { while (n--) m[v[n]] = x[n]; return 0; }
int fmi2SetTime(double *m, double t) { m[TIME] = t; return 0; }
int fmi2GetContinuousStates(double *m, double *x) { *x = m[X]; return 0; }
int fmi2SetContinuousStates(double *m, double *x) { m[X] = *x; return 0; }
int fmi2GetNominalsOfContinuousStates(double *m, double *x) { *x = 1; return 0; }
int fmi2GetDerivatives(double *m, double *d) { if (m[TIME] > m[STALL]) return 2; *d = -m[RATE] * m[X]; return 0; }
int fmi2CompletedIntegratorStep(double *m, int a, int *event, int *end) {
  *event = 0; *end = m[TIME] > m[QUIT]; return 0; }
int fmi2NewDiscreteStates(double *m, Events *e) {
  if (m[RATE] == 7 && !m[DONE]++) { *e = (Events){0, 0, 0, 0, 1, m[TIME]}; return 0; }
  if (m[TIME] > m[LAPS] + 0.999) m[LAPS]++;
  *e = (Events){0, m[LAPS] == 3, 0, 0, 1, m[LAPS] + 1}; return 0; }
int fmi2DoStep(double *m, double t, double h) {
  if (t + h > m[STALL]) return 2;
  m[X] += h * (m[IN] + h / 2 * m[SLOPE]);
  for (; m[DONE] + 0.25 < t + h + 1e-9; m[DONE] += 0.25) m[X] -= 0.25 * m[RATE] * m[X];
  return 0; }
int fmi2SetRealInputDerivatives(double *m, unsigned *v, size_t n, int *order, double *x) {
  while (n--) m[v[n] - IN + SLOPE] = x[n]; return 0; }
int fmi2GetBooleanStatus(double *m, int kind, int *value) { *value = 0; return 0; }
"""
IDLE = """
GetTypesPlatform GetVersion SetDebugLogging SetupExperiment EnterInitializationMode ExitInitializationMode
Terminate Reset GetInteger GetBoolean GetString SetInteger SetBoolean SetString GetFMUstate SetFMUstate
FreeFMUstate SerializedFMUstateSize SerializeFMUstate DeSerializeFMUstate GetDirectionalDerivative EnterEventMode
EnterContinuousTimeMode GetEventIndicators GetRealOutputDerivatives CancelStep GetStatus
GetRealStatus GetIntegerStatus GetStringStatus
"""
PARAMETER = 'causality="parameter" variability="fixed" initial="exact"'
DESCRIPTION = f"""<fmiModelDescription fmiVersion="2.0" modelName="m" guid="1" numberOfEventIndicators="0">{{}}
<TypeDefinitions><SimpleType name="Moment"><Real min="0" max="100"/></SimpleType></TypeDefinitions>
<DefaultExperiment stopTime="2" stepSize="0.25"/><ModelVariables>
<ScalarVariable name="x" valueReference="0" causality="output" initial="exact"><Real start="1"/></ScalarVariable>
<ScalarVariable name="dx" valueReference="1"><Real derivative="1"/></ScalarVariable>
<ScalarVariable name="rate" valueReference="2" {PARAMETER}><Real start="1" min="-1" max="20"/></ScalarVariable>
<ScalarVariable name="laps" valueReference="3" causality="output" variability="discrete"><Real/></ScalarVariable>
<ScalarVariable name="stall" valueReference="4" {PARAMETER}><Real start="99" declaredType="Moment"/></ScalarVariable>
<ScalarVariable name="quit" valueReference="5" {PARAMETER}><Real start="99"/></ScalarVariable>
<ScalarVariable name="gear" valueReference="0" {PARAMETER}><Integer start="1"/></ScalarVariable>
<ScalarVariable name="In1[1,1]" valueReference="8" causality="input"><Real start="0"/></ScalarVariable>
<ScalarVariable name="In1[2,1]" valueReference="9" causality="input"><Real start="0"/></ScalarVariable>
<ScalarVariable name="In1[1,2]" valueReference="10" causality="input"><Real start="0"/></ScalarVariable>
<ScalarVariable name="In1[2,2]" valueReference="11" causality="input"><Real start="0"/></ScalarVariable>
<ScalarVariable name="bus.echo[1, 2]" valueReference="10"><Real/></ScalarVariable>
</ModelVariables><ModelStructure><Derivatives><Unknown index="2"/></Derivatives></ModelStructure>
</fmiModelDescription>"""
EXCHANGE = '<ModelExchange modelIdentifier="m"/>'
STEPPED = '<CoSimulation modelIdentifier="m"/>'


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("native")
    (folder / "m.c").write_text(SOURCE + "".join(f"int fmi2{n}() {{ return 0; }}\n" for n in IDLE.split()))
    subprocess.run(["gcc", "-shared", "-fPIC", "m.c", "-o", "m.so"], cwd=folder, check=True)

    def words(interfaces, requirement, inputs):
        with zipfile.ZipFile(folder / "m.fmu", "w") as archive:
            archive.write(folder / "m.so", "binaries/linux64/m.so")
            archive.writestr("modelDescription.xml", DESCRIPTION.format(interfaces))
        settings = f"path={folder}/m.fmu", f"requirements='{requirement}'", f"inputs={{{inputs}}}"
        return "system=fmu", "system.isolate=false", *(f"system.{setting}" for setting in settings)

    return words


def test_the_event_that_ends_the_model_is_recorded(model):
    words = model(EXCHANGE, "always laps < 2.5", "rate:[0,1]")
    assert simulate([[1]], *words, "system.duration=3.1").cost == [0.5]
    assert simulate([[1]], *words, "system.duration=2.9").cost == [-0.5]


def test_an_event_that_is_due_at_once_does_not_lose_those_after_it(model):
    words = model(EXCHANGE, "eventually[0,1.1] laps > 0.5", "rate:[0,9]")
    assert simulate([[7]], *words, "system.step=0.7").cost == [-0.5]


def test_an_end_within_the_last_step_is_no_pass(model):
    results = simulate([[1]], *model(EXCHANGE, "always laps < 9", "rate:[0,1]"), "system.duration=3.1")
    assert np.isnan(results.cost[0])
    assert "stopped at 3 s of 3.1" in results.details["message"][0]


def test_the_step_that_ends_the_model_is_recorded(model):
    results = simulate([[0.4]], *model(EXCHANGE, "always x > 0.7", "quit:[0,1]"))
    assert results.cost == pytest.approx([0.7 - math.exp(-0.5)], abs=1e-3)


def test_fixed_steps_may_fall_short_of_the_duration(model):
    results = simulate([[1]], *model(STEPPED, "always x > 0", "rate:[0,1]"), "system.duration=1.1")
    assert results.cost == pytest.approx([-(0.75**4)])


@pytest.mark.parametrize("interface", [STEPPED, EXCHANGE])
def test_a_discarded_step_ends_the_trace(model, interface):
    results = simulate([[0.1], [0.45], [0.9], [50]], *model(interface, "always x > 0.7", "stall:[0,50]"))
    assert np.isnan(results.cost[:2]).all()
    assert "discard" in results.details["message"][0]
    assert "stopped at 0.25 s of 2, where it discarded" in results.details["message"][1]
    decay = 0.75 if interface == STEPPED else math.exp(-0.25)
    assert results.cost[2:] == pytest.approx([0.7 - decay**3, 0.7 - decay**8], abs=1e-3)


def test_only_a_finer_integrator_confirms(model):
    ev, seeds = np.array([[12.0], [-1.0]]), np.zeros(2, np.uint32)
    with problem_of(*model(EXCHANGE + STEPPED, "always abs(x) < 2", "rate:[-1,20]")) as problem:
        assert problem.system.simulate(ev, seeds).cost == pytest.approx([2**8 - 2, 1.25**8 - 2])
        with closing(problem.system.refined()) as finer:
            assert finer.simulate(ev, seeds).cost == pytest.approx([1 - 2, math.exp(2) - 2], abs=1e-4)
    with problem_of(*model(STEPPED, "always abs(x) < 2", "rate:[-1,20]")) as problem:
        assert problem.system.refined() is None


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ("rate:[0,21]", "max=20 for 'rate'"),
        ("rate:{choices:[1,-2]}", "min=-1 for 'rate'"),
        ("rate:{distribution:norm,loc:9,scale:2}", "min=-1 for 'rate'"),
        ("stall:[-1,1]", "min=0 for 'stall'"),
        ("gear:{choices:[1,1.5]}", "no fractions"),
        ("gear:{choices:[1,3000000000]}", "max=2.1"),
    ],
)
def test_values_that_the_model_rules_out(model, inputs, message):
    with pytest.raises(InputError, match=message), problem_of(*model(STEPPED, "always x < 2", inputs)):
        pass


@pytest.mark.parametrize("law", ["beta,a:2,b:2", "norm,loc:1,scale:0.1", "lognorm,s:0.1"])
def test_a_distribution_within_the_limits(model, law):
    results = simulate([[0.5], [21]], *model(STEPPED, "always x < 2", f"rate:{{distribution:{law}}}"))
    assert results.cost[0] == -1
    assert "max=20 for 'rate'" in results.details["message"][1]


def test_a_requirement_on_a_parameter_alone_is_refused(model):
    with pytest.raises(InputError, match="reads only the input 'rate'"):
        simulate([[0.5]], *model(STEPPED, "always rate < 2", "rate:[0,1]"))
    assert simulate([[0.5]], *model(STEPPED, "always x < 1 + rate", "rate:[0,1]")).cost == [-0.5]


def test_a_matrix_of_scalars_as_simulink_names_it(model):
    words = model(STEPPED, "always bus.echo[1][2] < 0", "In1:[0,9]")
    assert simulate([[1, 2, 3, 4]], *words).cost == [2]
    words = model(STEPPED, "always `bus.echo[1,2]` < 0", "rate:[0,1]")
    assert simulate([[1]], *words, "system.kwargs.In1=[[5,6],[7,8]]").cost == [6]


@pytest.mark.parametrize(("can", "area"), [("true", 2), ("false", 2 - 0.25)])
def test_a_ramp_is_held_unless_the_model_can_interpolate(model, can, area):
    interface = STEPPED.replace("/>", f' canInterpolateInputs="{can}"/>')
    ramp = "ev=signal", r"ev.signals={In1\[1\,1\]:[0,2]}", "ev.points=2", "ev.interpolation=linear"
    assert simulate([[0, 0, 2]], *model(interface, "always x < 1", "rate:0"), *ramp).cost == pytest.approx(
        [area]
    )


def test_an_instance_gives_back_the_thread_key_that_it_leaks(model):
    libc, key = ctypes.CDLL(None), ctypes.c_uint()

    def first_free_key():
        assert libc.pthread_key_create(ctypes.byref(key), None) == libc.pthread_key_delete(key) == 0
        return key.value

    with problem_of(*model(STEPPED, "always x < 2", "rate:[0,1]")) as problem:
        problem.system.simulate(np.ones((1, 1)), np.zeros(1, np.uint32))
        before = first_free_key()
        problem.system.simulate(np.ones((20, 1)), np.zeros(20, np.uint32))
        assert first_free_key() == before
