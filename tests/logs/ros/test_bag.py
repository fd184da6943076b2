import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import yaml
from checked_logs import verdict

from falsify.logs.discovery import find_logs

rosbag2 = pytest.importorskip("rosbags.rosbag2")
typesys = pytest.importorskip("rosbags.typesys")

STORE = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE)
STATUS = "std_msgs/Header header\nfloat32[] ranges\nstring mode\n"
STORE.register(typesys.get_types_from_msg(STATUS, "car_msgs/msg/Status"))
EPOCH, SECOND = 1_700_000_000 * 10**9, 10**9
SIGNALS = {"gap": "/car/status/ranges[min]", "mode": "/car/status/mode", "far": "/car/status/ranges[2]"}
BOTH = "always (gap > 2 and speed < 30)"
each_storage = pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])


def status(time, gap=5.0):
    """Its header is on a simulator's clock, which runs twice as fast."""
    stamp = STORE.types["builtin_interfaces/msg/Time"](*divmod(round((100 + 2 * time) * SECOND), SECOND))
    header = STORE.types["std_msgs/msg/Header"](stamp, "car")
    return "/car/status", time, STORE.types["car_msgs/msg/Status"](header, np.float32([9, gap]), "cruise")


def speed(time):
    return "/speed", time, STORE.types["std_msgs/msg/Float64"](10.0)


def drive(bad=None, speed_until=4):
    return [
        *(status(step / 10, 1.2 if step == bad else 5) for step in range(41)),
        *(speed(0.03 + step / 4) for step in range(4 * speed_until)),
    ]


def write(path, messages, storage="SQLITE3", compression=None):
    writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        kinds = {topic: message.__msgtype__ for topic, _, message in messages}
        connections = {
            topic: writer.add_connection(topic, kind, typestore=STORE) for topic, kind in kinds.items()
        }
        for topic, time, message in sorted(messages, key=lambda each: each[1]):
            writer.write(
                connections[topic], EPOCH + round(time * SECOND), STORE.serialize_cdr(message, kinds[topic])
            )
    return path


def judge(path, formula=BOTH, **settings):
    return verdict(path, formula, signals=SIGNALS, **settings)


def storage_file(bag):
    return next(path for path in bag.iterdir() if path.name != "metadata.yaml")


@each_storage
def test_one_bad_message_is_found_in_a_folder_and_in_a_bare_file(tmp_path, storage):
    for bad in (0, 17, 40):
        bag = write(tmp_path / str(bad), drive(bad), storage)
        for path in (bag, storage_file(bag)):
            assert judge(path)[:4] == ("failed", pytest.approx(-0.8), bad / 10, "")
    assert judge(bag, "always (gap >= 1.2 and gap <= 5 and mode == 'cruise')").result == "passed"
    assert judge(write(tmp_path / "good", drive(), storage))[:2] == ("passed", 3)


@pytest.mark.parametrize("compression", ["FILE", "MESSAGE"])
def test_a_compressed_bag(tmp_path, compression):
    assert judge(write(tmp_path / "bag", drive(17), compression=compression)).broke_at == 1.7


def test_header_stamps(tmp_path):
    bag = write(tmp_path / "bag", drive(17))
    assert judge(bag, "always gap > 2", stamps="header").broke_at == 3.4
    assert "/speed has no header" in judge(bag, stamps="header").message


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("always speed < 30", "no sample from time 1.78 to the log's end at 4"),
        ("always far > 2", "no finite value at time 0"),
        ("always yaw < 1", "no topic for 'yaw', only: /car/status, /speed"),
        ("always car.status.range < 1", "no field 'range', only: header, ranges, mode"),
        ("always car.status.ranges < 1", "is an array"),
        ("always car.status.header < 1", "Add one of its fields: stamp, frame_id"),
    ],
)
def test_what_a_bag_lacks_is_named(tmp_path, formula, message):
    found = judge(write(tmp_path / "bag", drive(speed_until=2)), formula)
    assert found.result == "errored"
    assert message in found.message


@each_storage
def test_a_truncated_bag_never_passes(tmp_path, storage):
    bag = write(tmp_path / "bag", drive(), storage)
    whole = (file := storage_file(bag)).read_bytes()
    for size in (0, 50, len(whole) // 2, len(whole) - 4096, len(whole) - 1):
        file.write_bytes(whole[:size])
        assert (judge(bag).result, judge(file).result) == ("errored", "errored"), size


def change(bag, statement):
    with closing(sqlite3.connect(storage_file(bag))) as database, database:
        database.execute(statement)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("DELETE FROM messages WHERE id = (SELECT max(id) FROM messages)", "should hold 41 messages"),
        ("UPDATE messages SET data = substr(data, 1, 6) WHERE id = 30", "is damaged"),
    ],
)
def test_lost_messages_are_noticed(tmp_path, statement, message):
    change(bag := write(tmp_path / "bag", drive()), statement)
    assert message in judge(bag).message


def test_types_that_an_older_bag_does_not_hold(tmp_path):
    change(bag := write(tmp_path / "bag", drive(17)), "DELETE FROM message_definitions")
    (tmp_path / "car_msgs/msg").mkdir(parents=True)
    (tmp_path / "car_msgs/msg/Status.msg").write_text(STATUS)
    assert "does not define car_msgs/msg/Status" in judge(bag).message
    assert judge(bag, message_types=tmp_path).broke_at == 1.7


def test_a_split_bag_is_one_log(tmp_path):
    bag = write(tmp_path / "logs/bag", drive(), "MCAP")
    storage_file(bag).unlink()
    for number, early in enumerate([True, False]):
        part = write(tmp_path / str(number), [each for each in drive() if (each[1] < 2) == early], "MCAP")
        shutil.move(storage_file(part), bag / f"bag_{number}.mcap")
    metadata = yaml.safe_load((bag / "metadata.yaml").read_text())
    metadata["rosbag2_bagfile_information"]["relative_file_paths"] = ["bag_0.mcap", "bag_1.mcap"]
    (bag / "metadata.yaml").write_text(yaml.safe_dump(metadata))

    assert [entry.name for entry in find_logs([tmp_path / "logs"], []).logs] == ["bag"]
    assert judge(bag, "always[0,4] gap > 2").result == "passed"
    (bag / "bag_1.mcap").unlink()
    assert "bag_1.mcap is missing" in judge(bag).message
    (bag / "metadata.yaml").unlink()
    assert [entry.name for entry in find_logs([tmp_path / "logs"], []).logs] == ["bag"]
    assert "did not finish" in judge(bag).message


def test_a_bag_of_ros_1(tmp_path):
    rosbag1, kind = pytest.importorskip("rosbags.rosbag1"), "std_msgs/msg/Float64"
    with rosbag1.Writer(path := tmp_path / "drive.bag") as writer:
        connection = writer.add_connection("/speed", kind, typestore=STORE)
        for step, value in enumerate([10.0, 31.0, 10.0]):
            writer.write(
                connection, EPOCH + step * SECOND, STORE.serialize_ros1(STORE.types[kind](value), kind)
            )
    assert judge(path, "always speed < 30")[:4] == ("failed", -1, 1, "")
