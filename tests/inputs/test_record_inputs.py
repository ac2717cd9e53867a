"""`record_inputs` on shards, patterns, compressed files and fixed-length records."""

import gzip
import os
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import toy
from samples import assert_same_run, put

from legacy_towers import Failure, Share, record_inputs


@pytest.fixture(autouse=True)
def cache(home, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    return home / "cache"


def write(path, records, compression=""):
    with tf.io.TFRecordWriter(str(put(path, b"")), compression) as writer:
        for record in records:
            writer.write(record)
    return Path(path)


def first(count, paths, **layout):
    """So many records in file order, wrapping round."""
    inputs = record_inputs(paths, lambda record: record, batch_size=count, **layout)
    batch = next(iter(inputs(Share(0, 0, 1, 1, shuffle=False))))
    return tf.nest.flatten(batch)[0].numpy().tolist()


def test_a_pattern_is_sorted_and_a_real_name_is_no_pattern():
    for name in ("c", "a", "[ab]", "b"):
        write(f"data/{name}.rec", [name.encode()])
    assert first(5, ["data/?.rec", Path("data/[ab].rec")]) == [b"a", b"b", b"c", b"[ab]", b"a"]
    with pytest.raises(Failure, match=r"no file matches data/\*\.tfrecord"):
        first(1, ["data/a.rec", "data/*.tfrecord"])
    with pytest.raises(Failure, match="not the URL"):
        first(1, "gs://bucket/*.rec")


def test_an_empty_shard_among_others_is_a_warning(capsys):
    for name, records in {"0": [], "1": [b"a"], "2": [], "3": [b"b"]}.items():
        write(f"shard-{name}", records, "GZIP" if name == "2" else "")
    assert first(3, "shard-*") == [b"a", b"b", b"a"]
    assert "warning: left out 2 empty of 4 files: shard-0, shard-2" in capsys.readouterr().err
    with pytest.raises(Failure, match="shard-0, shard-2 are all empty"):
        first(1, "shard-[02]")


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_a_compressed_file_is_decompressed_once_until_it_changes(compression, cache, capsys):
    large = np.random.RandomState(0).bytes(3 << 20) + bytes(40 << 20)
    write("a", [b"x", large, b"z"], compression)
    assert first(3, "a") == first(3, "a") == [b"x", large, b"z"]
    assert capsys.readouterr().err.count("decompressing") == 1
    write("a", [b"new"], compression)
    assert first(1, "a") == [b"new"]
    assert sum(path.stat().st_size for path in cache.rglob("*") if path.is_file()) < 100


@pytest.mark.parametrize("kept", [0, 17, 20], ids=["nothing", "one whole record", "part of a record"])
def test_a_copy_that_was_cut_short_is_made_again(kept, cache):
    assert first(2, write("a.gz", [b"a", b"b"], "GZIP")) == [b"a", b"b"]
    (copy,) = cache.glob("*/*/*-*")
    os.truncate(copy, kept)
    assert first(2, "a.gz") == [b"a", b"b"]


def test_damage_deep_in_a_copy_is_not_blamed_on_the_original(cache):
    first(1, write("a.gz", [bytes(2 << 20)], "GZIP"))
    (copy,) = cache.glob("*/*/*-*")
    with copy.open("r+b") as file:
        file.seek(50_000)
        file.write(b"x")
    with pytest.raises(Failure, match=f"a.gz, record 0: .* Delete its decompressed copy, {copy};"):
        first(1, "a.gz")


@pytest.mark.parametrize("shards", [20, pytest.param(2000, marks=pytest.mark.slow)])
def test_many_compressed_shards_take_one_line(shards, capsys):
    records = [b"%04d" % number for number in range(shards)]
    for record in records:
        write(f"shard-{record.decode()}", [record], "GZIP")
    assert first(shards, "shard-*") == records
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"decompressing shard-0000, shard-0001 and {shards - 2} more once")


def test_compressed_files_joined_with_cat():
    put("both", write("a", [b"a"], "GZIP").read_bytes() + write("b", [b"b"], "GZIP").read_bytes())
    assert first(2, "both") == [b"a", b"b"]


def test_a_record_whose_length_looks_like_gzip():
    assert first(1, write("a", [bytes(0x8B1F)])) == [bytes(0x8B1F)]


def test_a_run_on_a_compressed_file_resumes_exactly():
    def train(steps, folder, path):
        def loss(tower, batch):
            return tf.reduce_mean((tf.get_variable("w", initializer=0.0) - batch) ** 2)

        toy.train(steps, loss, folder=folder, inputs=record_inputs(path, tf.strings.to_number, batch_size=1))

    numbers = [b"%d" % number for number in range(7)]
    train(5, "plain", write("a", numbers))
    train(2, "zipped", write("a.gz", numbers, "GZIP"))
    train(5, "zipped", "a.gz")
    assert_same_run("plain", "zipped")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: gzip.compress(data)[:-9], ": its compressed data is cut short"),
        (lambda data: zlib.compress(data)[:-4] + bytes(4), ": its compressed data is corrupt"),
        (lambda data: gzip.compress(data[:-2]), ", record 1: the file is cut short. Copy it again.$"),
        (lambda data: gzip.compress(b"path label\n" * 9), ", record 0: .* not a TFRecord file"),
    ],
)
def test_damaged_compressed_files(damage, message):
    put("a.gz", damage(write("a", [b"one", b"two"]).read_bytes()))
    with pytest.raises(Failure, match=f"^a.gz{message}"):
        first(2, "a.gz")


def test_a_copy_that_will_not_fit_is_refused_before_it_is_written(cache, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(Failure, match="a.gz needs about 5,016 bytes decompressed.*XDG_CACHE_HOME"):
        first(1, write("a.gz", [bytes(5000)], "GZIP"))
    assert [path.name for path in cache.rglob("*") if path.is_file()] == ["lock"]


@pytest.mark.parametrize("seed", range(5))
def test_fixed_length_records_equal_tensorflows(seed):
    random = np.random.RandomState(seed)
    length = random.randint(1, 9)
    header, footer = random.randint(3, size=2).tolist()
    paths = [f"batch_{count}.bin" for count in (2, 3)]
    for count, path in zip((2, 3), paths):
        put(path, random.randint(2, size=header + count * length + footer, dtype="u1").tobytes())
    expected = list(tf.data.FixedLengthRecordDataset(paths, length, header, footer).as_numpy_iterator())
    assert first(6, "*.bin", record_bytes=length, header_bytes=header, footer_bytes=footer) == [*expected, expected[0]]


def test_fixed_length_records_are_compressed_only_where_the_name_says_so():
    data = b"\x1f\x8b\x08\0\0\0"
    assert first(2, put("a.bin", data), record_bytes=3) == [data[:3], data[3:]]
    assert first(2, put("a.bin.gz", gzip.compress(data)), record_bytes=3) == [data[:3], data[3:]]


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"record_bytes": 3}, "a.bin has 10 bytes, which is not .* a whole number of record_bytes=3"),
        ({"record_bytes": 1, "header_bytes": 11}, "a.bin has 10 bytes, which is not header_bytes=11"),
        ({"record_bytes": 0}, "record_bytes must be from 1"),
        ({"record_bytes": 2.5}, "record_bytes must be a whole number"),
        ({"footer_bytes": 2}, "need record_bytes"),
    ],
)
def test_a_layout_that_does_not_fit(layout, message):
    with pytest.raises(Failure, match=message):
        first(1, put("a.bin", bytes(10)), **layout)


@pytest.mark.parametrize(
    ("parse", "warning"),
    [
        (lambda record: (record, int("cat" in str(record))), "part 1 of its result is 0 for every record"),
        (lambda record: tf.strings.length(record) + np.random.randint(9), "all examples share what it draws"),
        (lambda record: (record, tf.constant(0)), ""),
    ],
)
def test_python_that_tracing_freezes_is_announced(parse, warning, capsys):
    record_inputs(write("a", [b"cat", b"dog"]), parse, batch_size=1)(Share(0, 0, 1, 1))
    said = capsys.readouterr().err
    assert warning in said and said.count("warning:") == bool(warning)


def test_gzipped_fixed_length_records_under_another_name_are_announced(capsys):
    record_inputs(put("a.bin", gzip.compress(b"abc")), lambda record: record, batch_size=1, record_bytes=1)
    assert "a.bin starts as a gzip file does" in capsys.readouterr().err
