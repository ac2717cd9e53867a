"""A trace of a few steps, for chrome://tracing or Perfetto."""

import json
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from ..console import counted, note
from ..files import write_text

_WARM_UP, _STEPS = 2, 3


class Profile:
    def __init__(self, first_step: int, max_steps: int) -> None:
        self._steps = range(first_step, max_steps)[: _WARM_UP + _STEPS][-_STEPS:]
        self._traces: list[tf.RunMetadata] = []

    def arguments(self, number: int) -> dict[str, Any]:
        """What `Session.run` needs to trace that step, if it is one of ours."""
        if number not in self._steps:
            return {}
        self._traces.append(tf.RunMetadata())
        return {
            "options": tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE),
            "run_metadata": self._traces[-1],
        }

    def write_if_done(self, number: int, path: Path) -> None:
        if number != self._steps[-1]:
            return
        events, total = [], 0
        for trace in self._traces:
            ops = [
                {
                    "ph": "X",
                    "name": node.timeline_label.partition(" = ")[2].partition("(")[0] or node.node_name,
                    "pid": device.device,
                    "tid": node.thread_id,
                    "ts": node.all_start_micros,
                    "dur": node.all_end_rel_micros,
                    "args": {"op": node.node_name},
                }
                for device in trace.step_stats.dev_stats
                if not device.device.startswith("/host")
                for node in device.node_stats
            ]
            total += max(op["ts"] + op["dur"] for op in ops) - min(op["ts"] for op in ops)
            events += ops
        waited = sum(op["dur"] for op in events if op["name"] == "IteratorGetNext")
        write_text(path, json.dumps({"traceEvents": events}))
        note(
            f"profile: {counted(len(self._traces), 'step')} took {total / 1e6:.3f} s and waited "
            f"{waited / 1e6:.3f} s ({waited / total:.1%}) for input; the trace is {path}"
        )
