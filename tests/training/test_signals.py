"""Signals, closed terminals and forked children, in real processes."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from processes import Process, program, run
from samples import metrics, saved, steps_logged

SENDING = """
    number, step_number, before = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    signal.signal(number, getattr(signal, before))

    class Send(lt.Hook):
        def after_step(self, run, step):
            if step.number == step_number:
                os.kill(os.getpid(), number)

    toy.train(5, more={"hooks": [Send()]})
    print("went on")
"""


@pytest.mark.parametrize("step", [2, 4])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_in_any_step_saves_and_ends_the_program(number, step):
    done = run(program(SENDING), int(number), step, "SIG_DFL", status=128 + number)
    assert saved("run") == [0, step] and len(metrics("run")) == step + 1 and done.out == ""


def test_nohup_still_ignores_a_hangup():
    assert run(program(SENDING), int(signal.SIGHUP), 2, "SIG_IGN").out == "went on\n"


@pytest.mark.slow
def test_a_closed_terminal_saves_and_a_run_without_end_shows_no_total():
    script = program("""
    class Talk(lt.Hook):
        def after_step(self, run, step):
            print("a line of the user's own", flush=True)

    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    os.close(os.open(os.ttyname(0), os.O_RDWR))  # it becomes the controlling terminal
    os.system("stty cols 100 rows 20")
    toy.train(sys.maxsize, checkpoint_every=10**9, more={"hooks": [Talk()]})
    """)
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, script], stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True
    )
    os.close(theirs)
    shown = b""
    while steps_logged("run") < 5:
        shown += os.read(ours, 4096)
    os.close(ours)
    assert process.wait(60) == 128 + signal.SIGHUP
    assert saved("run") == [0, len(metrics("run")) - 1]
    assert b"training: 0step" in shown and str(sys.maxsize).encode() not in shown


def test_a_second_ctrl_c_does_not_wait_for_the_step():
    script = program("""
    def endless(tower, batch):
        started = tf.raw_ops.WriteFile(filename="started", contents="")
        with tf.control_dependencies([started]):
            count = tf.while_loop(lambda x: x >= 0, lambda x: tf.abs(x), [batch[0][0]])
        return toy.slope(tower, batch) * count

    lt.run_script(lambda flags: toy.train(1, endless, towers=1))
    """)
    process = Process(script)
    assert process.wait_until(Path("started").exists), process.err
    process.wait_until(lambda: process.signal(signal.SIGINT), patience=60)
    assert process.wait(None).status in (130, -signal.SIGINT)


def test_a_hook_may_use_a_pool_and_its_children_do_not_keep_the_lock():
    script = program("""
    import multiprocessing, time
    multiprocessing.current_process().daemon = False
    forks = multiprocessing.get_context("fork")

    class Parallel(lt.Hook):
        def after_step(self, run, step):
            with forks.Pool(2) as pool:
                pool.apply_async(time.sleep, [999])  # only SIGTERM ends this worker
                assert pool.map(abs, [-1]) == [1]
            forks.Process(target=time.sleep, args=[999], daemon=True).start()

    toy.train(2, more={"hooks": [Parallel()]})
    time.sleep(0.5)
    toy.train(3)
    """)
    run(script)
    assert len(metrics("run")) == 3
