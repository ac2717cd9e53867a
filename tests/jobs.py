"""Jobs of several real processes, on loopback in a network namespace of their own where one can be made."""

import json
import signal
import socket
import subprocess

import pytest
from processes import Process


@pytest.fixture
def new_network():
    """Makes a network namespace, held by a process, and gives that process's id; or None if we may not."""
    holders = []

    def make():
        script = "ip link set lo up && echo ready && exec cat"
        try:
            holder = subprocess.Popen(
                ["unshare", "--net", "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        except FileNotFoundError:
            return None
        holders.append(holder)
        return holder.pid if holder.stdout.readline() else None

    yield make
    for holder in holders:
        holder.communicate()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Job:
    def __init__(self, addresses, holders):
        self.addresses, self.holders, self.started = addresses, holders, []

    def start(self, index, *command, size=2, **options):
        config = {"cluster": {"worker": self.addresses[:size]}, "task": {"type": "worker", "index": index}}
        network = self.holders[index] and f"/proc/{self.holders[index]}/ns/net"
        self.started.append(Process(*command, env={"TF_CONFIG": json.dumps(config)}, network=network, **options))
        return self.started[-1]

    def start_all(self, *command, size=2):
        return [self.start(index, *command, size=size) for index in range(size)]

    def run(self, *command, size=2):
        return [worker.wait() for worker in self.start_all(*command, size=size)]


@pytest.fixture
def job(new_network):
    job = Job([f"127.0.0.1:{free_port()}" for _ in range(3)], [new_network()] * 3)
    yield job
    for process in job.started:
        process.signal(signal.SIGKILL)
