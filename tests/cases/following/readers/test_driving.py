import numpy as np
import pytest
from support import SHARED, needs_shared

from falsify.cases.following.readers.driving import read_driving
from falsify.core.errors import InputError

DATA = SHARED / "data/car_following"
STEPS = range(60)
PAIR = "t,x_follower,v_follower,a_follower,x_leader,v_leader,a_leader,leader_length,spacing,dv"


def ramp(step, unit=1.0):
    """From 20 m/s, braking at 2 m/s^2."""
    return f"{(20 - 0.2 * step) / unit:.6f}"


def read(tmp_path, header, rows, *options):
    (tmp_path / "log.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    return read_driving(tmp_path / "log.csv", *options)


@pytest.mark.parametrize(
    ("header", "row", "options", "tracks"),
    [
        (PAIR, lambda n: f"{n / 10},0,1,0,9,{ramp(n, 0.3048)},0,15,5,0", (), 1),
        (PAIR, lambda n: f"{n / 10},0,1,0,9,{ramp(n)},0,4.5,5,0", ("m/s",), 1),
        (
            "Date,27,10,2020\nACC,1\nTime,Speed1,Speed2,IVS1",
            lambda n: f"{n / 10},{ramp(n)},{ramp(n)},9",
            (),
            2,
        ),
        ("Vehicle_ID,Frame_ID,v_Vel", lambda n: f'7,"{1030 - n:,}",{ramp(59 - n, 0.3048)}', (), 1),
        ("Frame_ID;v_Vel", lambda n: f"1.{n:03};{ramp(n, 0.3048).replace('.', ',')}", (), 1),
        ("Time [ms];Speed (km/h)", lambda n: f"{100 * n};{ramp(n, 1 / 3.6).replace('.', ',')}", ("mph",), 1),
        ("t,speed,lead_speed", lambda n: f"{n / 10},0,{ramp(n, 0.44704)}", ("mph",), 1),
        ("t,v_mps", lambda n: f"{n / 10},{'NaN' if n == 30 else '' if n == 31 else ramp(n)}", (), 1),
        ("t,v,side\ns,km/h,m/s2", lambda n: f"{n / 10},{ramp(n, 1 / 3.6)},0.1", (), 1),
        ("t,v", lambda n: f"{n % 30 / 10},{ramp(n % 30)}", ("m/s",), 2),
        ("car_id,t,v", lambda n: f"c{n % 2},{n // 2 / 10},{ramp(n // 2 + n % 2 * 20)}", ("m/s",), 2),
        ("Zeit,Tempo (m/s)", lambda n: f"{n / 10},{ramp(n)}", (None, {"time": "zeit", "speed": "Tempo"}), 1),
        ("Time,Speed2,Speed4,Speed5,IVS4", lambda n: f"{n / 10}" + f",{ramp(n)}" * 3 + ",9", (), 3),
        ("Time_Index,Speed_LV,Acc_LV", lambda n: f"{n / 10},{ramp(n)},{(-1) ** n * 5}", ("m/s",), 1),
        ("t,v", lambda n: f'"{4000 + n / 10:,.1f}",{ramp(n)}', ("m/s",), 1),
        ("frame,v", lambda n: f"{n},{ramp(n)}", ("m/s", {"time": "frame", "rate": 10}), 1),
        ("t,v,a", lambda n: f"{n},{ramp(n)},-2", ("m/s", {"rate": 10}), 1),
        ("t,v,a", lambda n: f"{n / 10},{ramp(n, 1 / 3.6)},-2", ("km/h",), 1),
        ("t,lead_speed,a", lambda n: f"{n / 10},{ramp(n)},-0.5", ("m/s",), 1),
        (
            "uhr_ms,u_kmh",
            lambda n: f"{100 * n},{ramp(n, 1 / 3.6)}",
            ("m/s", {"time": "uhr_ms", "speed": "u_kmh"}),
            1,
        ),
        (
            "Frame_ID,v_Vel",
            lambda n: f"{n},{ramp(n, 0.3048)}",
            (None, {"time": "Frame_ID", "speed": "v_Vel"}),
            1,
        ),
        ("uhr,v,a", lambda n: f"{n},{ramp(n)},-2", ("m/s", {"time": "none"}), 1),
        ("t,v,a", lambda n: f"{n / 10},{ramp(n)},-0.5", ("m/s", {"accel": "none"}), 1),
        (",time_gap,v,a", lambda n: f"{n},{n % 2},{ramp(n)},-2", ("m/s",), 1),
        ("speed [mph],accel [g]", lambda n: f"{ramp(n, 0.44704)},{-2 / 9.80665}", (), 1),
        ("speed,accel", lambda n: f"{ramp(n, 0.3048)},{-2 / 0.3048}", ("ft/s",), 1),
    ],
)
def test_each_layout_gives_the_ramp_in_si(tmp_path, header, row, options, tracks):
    driving = read(tmp_path, header, map(row, STEPS), *options)[0]
    np.testing.assert_allclose(driving.accel, -2, atol=0.02)
    assert 18.5 < driving.speed.max() <= 20.001 and len(set(driving.track)) == tracks


@pytest.mark.parametrize(
    ("header", "row", "options", "message"),
    [
        ("t,v_leader", lambda n: f"{n / 10},{ramp(n)}", (), "prior.units"),
        (PAIR, lambda n: f"{n / 10},0,1,0,9,{ramp(n)},0,4.5,5,0", (), "prior.units"),
        (PAIR, lambda n: f"{n / 10},0,1,0,9,{ramp(n)},0,15,5,0", ("m/s",), "public format"),
        ("speed,accel", lambda n: f"{ramp(n)},-2", ("km/h",), "unit of 'accel'"),
        ("uhr,v,a", lambda n: f"{n / 10},{ramp(n)},-2", ("m/s",), "'uhr' may.*prior.columns.time"),
        ("when,v,a", lambda n: f"12:00:{n:02},{ramp(n)},-2", ("m/s",), "'when' may"),
        ("car,k,v,a", lambda n: f"{n % 6},{n // 6},{ramp(n)},-2", ("m/s",), "'k' may"),
        ("frame,v", lambda n: f"{n},{ramp(n)}", ("m/s", {"time": "frame"}), "prior.columns.rate"),
        ("time_step,v", lambda n: f"{n},{ramp(n)}", ("m/s", {"time": "time_step"}), "prior.columns.rate"),
        ("Time_Index,v", lambda n: f"{n},{ramp(n)}", ("m/s",), "prior.columns.rate"),
        ("t,v,a", lambda n: f"{n},{ramp(n)},-2", ("m/s",), "0.1 times as fast.*prior.columns.rate"),
        ("t,v,a", lambda n: f"{n / 10},{ramp(n)},-0.556", ("m/s",), "times as fast.*prior.units"),
        ("t,v [knots]", lambda n: f"{n / 10},{ramp(n)}", (), "knots"),
        ("t,tempo", lambda n: f"{n / 10},{ramp(n)}", ("m/s",), "prior.columns.speed"),
        ("t,v", lambda n: f"{n / 10},{ramp(n)}", ("m/s", {"id": "who"}), "no column 'who'"),
        ("t,v", lambda n: f"{100 * n},{ramp(n)}", ("m/s",), r"time \[ms\]"),
        ("t,v", lambda n: f"{n // 2 / 10},{ramp(n)}", ("m/s",), "prior.columns.id"),
        ("t,v", lambda n: f"{n / 10},{ramp(n, 0.1)}", ("m/s",), "no car makes"),
        ("t,v", lambda n: f"{n / 10},{'fast' if n == 9 else 3}", ("m/s",), "line 11"),
    ],
)
def test_what_would_need_a_guess_is_refused(tmp_path, header, row, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, header, map(row, STEPS), *options)


@pytest.mark.parametrize("clock", ["time", "seconds", "Sec", "elapsed", "sim_time", "GPS Time"])
def test_whole_numbers_headed_as_time_are_seconds(tmp_path, clock):
    driving = read(tmp_path, f"{clock},v,a", (f"{n},{ramp(n)},-0.2" for n in STEPS), "m/s", {"time": clock})[
        0
    ]
    np.testing.assert_allclose(driving.accel, -0.2, atol=0.002)


def test_a_car_in_the_other_carriageway_may_stop_with_noise(tmp_path):
    rows = (f"{n / 10},{min(0.4 * n - 16, 0.02)}" for n in STEPS)
    driving = read(tmp_path, "t,v", rows, "m/s")[0]
    assert driving.glitches == 0 and driving.accel.min() == pytest.approx(-4, abs=0.02)


def test_highds_frames_take_the_rate_of_their_recording_in_both_carriageways(tmp_path):
    rows = [f"{n},{car},{car * (30 - 4 * n / 25):.3f},{-4 * car}" for car in (1, -1) for n in range(100)]
    (tmp_path / "07_tracks.csv").write_text("\n".join(["frame,id,xVelocity,xAcceleration", *rows]))
    (tmp_path / "07_recordingMeta.csv").write_text("id,frameRate,weekDay\n7,25,Tue\n")
    driving = read_driving(tmp_path, "m/s", {"time": "frame", "speed": "xVelocity"})[0]
    np.testing.assert_allclose(driving.accel, -4, atol=0.02)
    assert len(set(driving.track)) == 2


def test_quadris_ramps_run_back_from_the_incident(tmp_path):
    rows = ["1,2,-8,-1,1,2,3,0.5", "2,0,0,0,5,0,0,1.7", "3,5,0.4,-3,1,2,0,1"]
    events = read(tmp_path, "Id,v_c,a_1,a_2,tau_s,tau_1,tau_2,weight", rows)[1]
    assert events.slowest.tolist() == [[2, 18]] and events.fastest.tolist() == [[18, 21]]
    assert events.accel.tolist() == [[-8, -1]] and events.weight.tolist() == [0.5]


@needs_shared
@pytest.mark.parametrize(
    ("name", "speed", "accel"), [("ngsim_i80", 18, 2.8), ("ngsim_raw", 12, 4), ("openacc", 39.5, 2.5)]
)
def test_public_logs_have_their_known_ranges_without_their_faults(name, speed, accel):
    driving = read_driving(DATA / name)[0]
    assert (driving.speed.max(), driving.accel.max()) == pytest.approx((speed, accel), rel=0.05)
