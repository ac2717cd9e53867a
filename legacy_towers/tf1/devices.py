"""Running an old script on the devices that exist, whichever it names."""

from collections import Counter
from collections.abc import Callable

import tensorflow.compat.v1 as tf

from .._tf.rewritten_sessions import Nodes, Rewrite, chained, rewrite_every_session
from ..console import counted, note


def place_every_session(
    prepare: Callable[[tf.ConfigProto, bool], Rewrite | None], on_cluster: Callable[[], None]
) -> None:
    """For the rest of the process, in a Supervisor's Session too. The graph keeps the devices that the script wrote.

    Args:
        prepare: Given a Session's settings, which it may change, and whether it has GPUs, makes a further rewrite.
        on_cluster: Is called instead for a Session on a cluster, which runs its graph as it is.
    """
    most_gpus = 0

    def note_gpus(wanted: int, present: int) -> None:
        """A script's later ops and Sessions may name fewer GPUs than its first, which is no news."""
        nonlocal most_gpus
        if wanted > most_gpus:
            most_gpus = wanted
            note(f"the script asks for {counted(wanted, 'GPU')} and has {present}, so its ops share the devices.")

    def rewrite_for(session: tf.Session, config: tf.ConfigProto) -> Rewrite | None:
        if session.sess_str:  # asking a cluster for its devices would wait for every task
            on_cluster()
            return None
        present = Counter(device.device_type for device in session.list_devices())
        further = prepare(config, not all("CPU" in kind for kind in present))
        return chained(further or chained(), _move_from_absent_devices(present, note_gpus))

    rewrite_every_session(rewrite_for)


def _move_from_absent_devices(present: Counter[str], note_gpus: Callable[[int, int], None]) -> Rewrite:
    """Soft placement alone gives up where a queue or variable and the op that uses it name different devices."""

    def move(nodes: Nodes) -> Nodes:
        asked = {device: tf.DeviceSpec.from_string(device) for device in {op.device for op in nodes}}
        absent = {device: spec for device, spec in asked.items() if _is_absent(spec, present)}
        gpus = [(spec.device_index or 0) + 1 for spec in absent.values() if spec.device_type == "GPU"]
        if gpus:
            note_gpus(max(gpus), present["GPU"])

        places = {device: _stand_in(spec, present) for device, spec in absent.items()}
        return {op: [_on(places[op.device], node) for node in nodes[op]] for op in nodes if op.device in places}

    return move


def _is_absent(spec: tf.DeviceSpec, present: Counter[str]) -> bool:
    """CPUs can be absent too: "/cpu" inside "/gpu:1" names CPU 1."""
    return spec.device_type in ("CPU", "GPU") and (spec.device_index or 0) >= present[spec.device_type]


def _stand_in(spec: tf.DeviceSpec, present: Counter[str]) -> str:
    kind = spec.device_type if present[spec.device_type] else "CPU"
    return spec.replace(device_type=kind, device_index=(spec.device_index or 0) % present[kind]).to_string()


def _on(device: str, node: tf.NodeDef) -> tf.NodeDef:
    return tf.NodeDef(name=node.name, op=node.op, input=node.input, device=device, attr=node.attr)
