"""Appends a line for each step to metrics.jsonl, in the folder that is the script's argument."""

import json
import os
import sys


def log(loss):
    folder = sys.argv[1]
    if not os.path.isdir(folder):
        os.makedirs(folder)
    with open(os.path.join(folder, "metrics.jsonl"), "a") as file:
        file.write(json.dumps({"loss": float(loss)}) + "\n")
