"""A stored program is the one that tracing would give."""

import os
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest

import falsify
from falsify.api.launch import one_job
from falsify.closed_loop.rollout import roll_out
from falsify.core import cache
from falsify.execution import programs
from falsify.execution.compiled import Compiled, _forward
from falsify.execution.fingerprint import Unknown, fingerprint, unedited_sources
from falsify.priors import vae

LQR = ["system=lqr", "ev.points=10"]


def loop_of(*words):
    settings = one_job("run", [*LQR, *words]).checked()[0]
    system = settings.system.build(settings)
    scenarios = system.scenarios(system.undisturbed(system.example()), np.zeros(1))
    return system.monitor, getattr(system.run, "_runner", system.run).loop, scenarios


def test_settings_that_change_the_program_change_its_fingerprint():
    changes = [
        [],
        ["system.threshold=3", "system.wheelbase=2", "controller.steer_weight=3"],
        ["ev.points=11"],
        ["controller=pure_pursuit"],
        ["+system.requirements.slow='always speed < 9'"],
        ["+system.requirements.slow='always speed < 8'"],
        ["disturbances.action_delay=[0,0.1]"],
        ["disturbances.action_delay=[0,0.4]"],
        ["disturbances.action_noise=[0,0.1]"],
    ]
    by_fingerprint = {}
    for words in changes:
        arguments = loop_of(*words)[1:]
        by_fingerprint.setdefault(fingerprint(roll_out, arguments), []).append(arguments)
    shared, *others = by_fingerprint.values()
    assert len(shared) == 2 and len(others) == len(changes) - 2
    first, second = (
        jax.jit(partial(_forward, roll_out, False)).lower(*arguments).as_text() for arguments in shared
    )
    assert first == second


def test_captured_values_types_and_jaxs_options_count():
    def of(terms=2, argument=np.zeros(2, np.float32)):  # noqa: B008
        return fingerprint(partial(vae._decode, terms), argument)

    prints = [of(), of(3), of(2.0), of(argument=np.zeros(3, np.float32)), of(argument=np.zeros(2, np.int32))]
    prints += [fingerprint(partial(_forward, function, True), ()) for function in (roll_out, vae._decode)]
    for option in (jax.enable_x64(), jax.default_matmul_precision("bfloat16")):
        with option:
            prints.append(of())
    assert len(set(prints)) == len(prints)
    assert of(argument=np.ones(2, np.float32)) == of()


def test_a_users_code_has_no_fingerprint(tmp_path):
    (tmp_path / "mine.py").write_text("class Mine: ...")
    _, loop, scenarios = loop_of(f"controller={tmp_path}/mine.py:Mine", "controller.backend=jax")
    for function, arguments in [
        (roll_out, (loop, scenarios)),
        (partial(roll_out, loop_of), ()),
        (np.sin, ()),
    ]:
        with pytest.raises(Unknown):
            fingerprint(function, arguments)


def test_nothing_is_stored_once_a_source_file_has_changed(monkeypatch):
    newest = max(changed for _, _, changed in unedited_sources())
    monkeypatch.setattr(falsify, "IMPORTED_AT", newest)
    with pytest.raises(Unknown):
        unedited_sources()


def test_a_stored_program_is_not_traced_again_unless_it_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("FALSIFY_CACHE", str(tmp_path))
    monitor, loop, scenarios = loop_of()
    scenarios["ev"] = np.linspace([0.0, 0.0], [3.0, 1.0], 10)[None]
    exports, export = [], jax.export.export
    monkeypatch.setattr(jax.export, "export", lambda function: exports.append(0) or export(function))

    def guide(loop):
        programs._loaded.cache_clear()
        return Compiled(roll_out, loop, 1)(scenarios, ["guide"])["guide"]

    stricter = loop._replace(monitor=replace(monitor, threshold=0.01))
    plain = jax.jit(roll_out)(stricter, {name: rows[0] for name, rows in scenarios.items()})["guide"]
    guide(loop)
    assert guide(stricter) == plain and len(exports) == 1
    (entry,) = tmp_path.glob("traced/*.npz")
    content = bytearray(entry.read_bytes())
    content[len(content) // 2] ^= 1
    entry.write_bytes(content)
    assert guide(stricter) == plain and len(exports) == 2


def test_the_oldest_entries_make_room(tmp_path, monkeypatch):
    (tmp_path / "mine.npz").write_bytes(bytes(100))
    for age in range(5):
        (path := tmp_path / f"{age}-{'a' * 32}.npz").write_bytes(bytes(10))
        os.utime(path, (0, 100 - age))
    for name, limit, kept in [("MOST_FILES", 4, "0123"), ("MOST_BYTES", 25, "01"), ("MOST_BYTES", 5, "0")]:
        monkeypatch.setattr(cache, name, limit)
        cache.trim(tmp_path)
        assert "".join(sorted(path.name[0] for path in tmp_path.iterdir())) == f"{kept}m"
