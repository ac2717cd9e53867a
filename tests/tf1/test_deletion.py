"""Under `legacy-towers run` a deleted folder is gone, as on TensorFlow 1.15, but no older file is lost."""

import os
import tempfile
from pathlib import Path
from textwrap import dedent

import pytest
from processes import refusal, run

from legacy_towers.tf1.deletion import SET_ASIDE

START = """
import glob, os, pathlib, shutil, sys, tempfile, tensorflow as tf

def make(folder):
    os.makedirs(folder, exist_ok=True)
    open(folder + "/new", "w").close()
"""
NO_CREATION_TIMES = "sys.modules['legacy_towers.tf1.deletion']._creation_time = lambda file: None\n"


@pytest.fixture
def launch(home, monkeypatch):
    """Runs a script in the folder `above/work`, and returns the lines that it printed."""
    (home / "above/work").mkdir(parents=True)
    monkeypatch.chdir("above/work")

    def launch(body, start=""):
        (home / "old.py").write_text(START + start + dedent(body))
        return run("run", home / "old.py").out.splitlines()

    return launch


def fill(*folders):
    for folder in folders:
        Path(folder).mkdir(parents=True, exist_ok=True)
        Path(folder, "weights").write_text("precious")


def kept(place="."):
    """The files that were set aside there, each by its path inside its deletion's folder."""
    deletions = Path(place, SET_ASIDE).iterdir()
    return sorted(str(path.relative_to(top)) for top in deletions for path in top.rglob("*") if not path.is_dir())


def test_every_spelling_sets_aside_and_no_listing_shows_it(launch):
    names = "abcdefghi"
    fill(*names, "stays")
    printed = launch("""
        from shutil import rmtree
        from tensorflow.python.lib.io import file_io
        from tensorflow.python.platform.gfile import *
        import tensorflow.compat.v2 as tf2
        rmtree("a/", ignore_errors=True)
        rmtree("absent", ignore_errors=True)
        shutil.rmtree(pathlib.Path("b"))
        tf.gfile.DeleteRecursively(b"c")
        tf.io.gfile.rmtree(path="file://" + os.path.abspath("d"))
        file_io.delete_recursively("e")
        DeleteRecursively("f")
        tf2.io.gfile.rmtree("g")
        tf.compat.v2.compat.v1.gfile.DeleteRecursively("h")
        tf.compat.v1.compat.v2.io.gfile.rmtree("i")
        try:
            tf.gfile.DeleteRecursively("a")
        except tf.errors.NotFoundError:
            print("not found")

        print(*os.listdir("."), *tf.gfile.ListDirectory("."), *tf.gfile.Glob("./*"), *pathlib.Path().iterdir())
        for walk in (os.walk, tf.gfile.Walk):
            print(*(name for _, _, names in walk(".") for name in names))
    """)
    assert printed == ["not found", "stays stays ./stays stays", "weights", "weights"]
    assert kept() == [f"{name}/weights" for name in names]
    assert sorted(os.listdir()) == [SET_ASIDE, "stays"]

    by_name = f"len(tf.gfile.Glob('{SET_ASIDE}/*/a/weights'))"
    assert launch(f"print(*os.listdir('.'), {by_name})") == ["stays 1"]


@pytest.mark.parametrize("start", ["", NO_CREATION_TIMES], ids=["creation times", "none"])
def test_what_the_launch_made_is_deleted_and_the_rest_is_kept(launch, start):
    fill("snapshots/0", "scratch", "moved", "logs")
    body = """
        for epoch in range(1, 6):
            make("snapshots/%d" % epoch)
            while len(os.listdir("snapshots")) > 3:
                shutil.rmtree("snapshots/" + min(os.listdir("snapshots")))
        print(*sorted(os.listdir("snapshots")))

        for step in range(50):
            tf.gfile.DeleteRecursively("scratch")
            tf.gfile.MakeDirs("scratch")
            make("scratch")

        temporary = tempfile.mkdtemp(dir=".", prefix="temporary")
        make(temporary)
        os.rename("moved", temporary + "/moved")
        os.rename(temporary, "renamed")
        os.remove("renamed/new")
        shutil.rmtree("renamed")

        make("logs/today")
        with open("logs/weights", "a") as log:
            log.write(" and more")
        shutil.rmtree("logs")
        print(*sorted(os.listdir(".")))
    """
    assert launch(body, start) == ["3 4 5", "scratch snapshots"]
    assert kept() == ["logs/weights", "renamed/moved/weights", "scratch/weights", "snapshots/0/weights"]
    assert len(os.listdir(SET_ASIDE)) == 4


def test_links_are_never_followed(launch):
    fill("data/train", "data/test", "run")
    Path("run/data").symlink_to("../data")
    Path("link").symlink_to("data")
    launch("""
        for delete in (tf.gfile.DeleteRecursively, tf.compat.v2.io.gfile.rmtree, shutil.rmtree):
            temporary = tempfile.mkdtemp(dir=".")
            os.symlink(os.path.abspath("data"), temporary + "/data")
            delete(temporary)
        tf.gfile.DeleteRecursively("run")
        shutil.rmtree("link/test")
        tf.gfile.DeleteRecursively("link")
    """)
    assert sorted(os.listdir()) == [SET_ASIDE, "data"]
    assert Path("data/train/weights").read_text() == "precious"
    assert {"data/test/weights", "run/weights"} <= set(kept())


def test_the_working_folder_can_be_emptied_and_deleted(launch, home):
    fill("a", "b")
    assert launch("shutil.rmtree('a'); make('c'); shutil.rmtree('.'); print(os.listdir('.'))") == ["[]"]
    assert kept() == ["a/weights", "b/weights"] and os.listdir() == [SET_ASIDE]

    fill("d")
    assert launch("here = os.getcwd(); shutil.rmtree(here); print(os.listdir(os.path.dirname(here)))") == ["[]"]
    assert os.listdir(home / "above") == []
    assert [Path(path).parent.name for path in kept(home)] in (["a", "b", "d"], ["b", "a", "d"])


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs a second file system")
def test_on_another_file_system_files_are_set_aside_there(launch):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as disk:
        if os.stat(disk).st_dev == os.stat(".").st_dev:
            pytest.skip("needs a second file system")
        fill(f"{disk}/job/data/cat", f"{disk}/job/data/unlabelled")
        assert launch(f"shutil.rmtree('{disk}/job/data/unlabelled'); print(*os.listdir('{disk}/job/data'))") == ["cat"]
        assert kept(f"{disk}/job") == ["data/unlabelled/weights"]
        assert os.listdir(f"{disk}/job/data") == ["cat"] and os.listdir() == []


def test_a_url_is_not_deleted():
    Path("old.py").write_text("import tensorflow as tf\ntf.compat.v2.io.gfile.rmtree('nowhere://bucket/run')")
    assert "old.py, line 2: nowhere://bucket/run cannot be set aside" in refusal("run", "old.py")
