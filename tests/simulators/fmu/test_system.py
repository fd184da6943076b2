"""On a real FMI 2.0 co-simulation FMU, with a native binary, that PythonFMU exports for the test."""

import sys
import zipfile

import numpy as np
import pytest
from own_systems import problem_of, simulate, write

from falsify.core.errors import InputError

pytest.importorskip("fmpy")
pythonfmu = pytest.importorskip("pythonfmu")

MODEL = """
from pythonfmu import Fmi2Causality as Causality, Fmi2Slave, Fmi2Variability, Integer, Real

class Tank(Fmi2Slave):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.level, self.flow, self.area, self.pumps = 0.0, 0.0, 1.0, 1
        self.register_variable(Real("level", causality=Causality.output))
        self.register_variable(Real("flow", causality=Causality.input))
        fixed = {"causality": Causality.parameter, "variability": Fmi2Variability.fixed}
        self.register_variable(Real("area", **fixed))
        self.register_variable(Integer("pumps", **fixed))

    def do_step(self, time, step):
        self.level += step * self.pumps * self.flow / self.area
        return self.level >= 0
"""


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fmu")
    write(folder / "tank_model.py", MODEL)
    path = list(sys.path)
    fmu = pythonfmu.FmuBuilder.build_FMU(folder / "tank_model.py", dest=folder)
    sys.path[:] = path
    requirement = "system.requirements='always level < 5'"
    return "system=fmu", f"system.path={fmu}", requirement, "system.duration=4", "system.step=0.125"


INPUTS = "system.inputs={area:[0,2],pumps:{low:1,high:3,integer:true}}"
FLOW = ("ev=signal", "ev.signals={flow:[-9,9]}", "ev.points=3")


def test_parameters_a_held_signal_and_an_early_end(words):
    ev = [[2, 3, 1, 2, 4], [1, 1, 1, -9, 0], [1, 1, 6, -9, 0], [0, 1, 1, 1, 1]]
    results = simulate(ev, *words, INPUTS, *FLOW)
    # The jumps, at thirds of 4 s, fall between steps. The FMU stops when the tank runs dry.
    assert results.cost == pytest.approx([3 / 2 * 7 * 4 / 3 - 5, np.nan, 8 - 5, np.nan], nan_ok=True)
    assert "stopped at" in results.details["message"][1]
    assert "FMU" in results.details["message"][3]


def test_a_signal_with_free_timing(words):
    ev = [[1, 2, 4, *times] for times in ([3.3, 0.7], [0, 0], [4, 4], [1, 1], [4, 0])]
    results = simulate(ev, *words, *FLOW, "ev.timing=free")
    assert results.cost + 5 == pytest.approx([0.7 + 2 * 2.6 + 4 * 0.7, 16, 4, 13, 8], abs=1e-3)


def test_an_interpolated_signal(words):
    results = simulate([[0, 2, 0]], *words, *FLOW, "ev.interpolation=linear")
    assert results.cost == pytest.approx([4 - 5])


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (("system.inputs={aera:[0,1]}",), "no variable 'aera' that can be set. It has: area"),
        (("system.inputs={pumps:[0,1]}",), "integer: true"),
        (("ev=signal", "ev.signals={area:[0,1]}"), "driven by a signal. It has: flow"),
        ((INPUTS, "system.requirements='always lvl < 5'"), "known ones are: level, time, flow"),
        ((INPUTS, "system.duration=null"), "system.duration"),
        ((INPUTS, f"system.path={__file__}"), "as an FMU"),
    ],
)
def test_bad_settings(words, extra, message):
    with pytest.raises(InputError, match=message), problem_of(*words, *extra):
        pass


def test_an_fmu_for_another_platform(words, tmp_path):
    with (
        zipfile.ZipFile(words[1].partition("=")[2]) as whole,
        zipfile.ZipFile(tmp_path / "a.fmu", "w") as bare,
    ):
        bare.writestr("modelDescription.xml", whole.read("modelDescription.xml"))
    with (
        pytest.raises(InputError, match="no binary for"),
        problem_of(*words, f"system.path={tmp_path}/a.fmu"),
    ):
        pass
