"""Ctrl-C ends searches that would take many minutes.

Another thread sends the signal once the search is under way, which it can do only if the search has
released the GIL. The deadline is there so that a failure ends.
"""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import glob, logging, os, signal, threading, time
import numpy as np
from pulsefold import *

def threads():
    return len(os.listdir("/proc/self/task"))

def interrupt():
    while not ({under_way}):
        time.sleep(0.01)
    time.sleep(0.3)
    os.kill(os.getpid(), signal.SIGINT)

def logged():
    return "searching on" in open("log").read()

signal.signal(signal.SIGINT, signal.default_int_handler)
logging.basicConfig(filename="log", level=logging.DEBUG)
noise = np.random.default_rng(1).standard_normal(1 << 22, np.float32)
rows = noise.reshape(16, -1)
slow = dict(period_min=0.8, period_max=9, bins_min=8000, bins_max=9000, wtsp=1.02, threads=1)
usual = threads() + 1
threading.Thread(target=interrupt, daemon=True).start()
try:
    {call}
except KeyboardInterrupt:
    children = [open(path).read() for path in glob.glob("/proc/self/task/*/children")]
    print("interrupted", *children)
"""


def interrupt(under_way, call):
    script = SCRIPT.format(under_way=under_way, call=call)
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120)
    assert printed.strip() == "interrupted"


def test_ffa_search():
    call = "ffa_search(TimeSeries(noise, 1e-5), 0.6, 3, 8, 60000, 65000, wtsp=1.2)"
    interrupt("threads() > usual", call)


@pytest.mark.parametrize("backend", ["cpu", "auto"])
def test_search_batch(backend):
    interrupt("logged()", f"search_batch(rows, 1e-4, backend={backend!r}, segwidth=0.1, **slow)")


def test_search_leaves_a_checkpoint(command):
    command("simulate a.tim --tsamp 0.001")
    options = "out='run', science=1, acc=(0, 5000, 0.1), threads=1, verbose=True"
    interrupt("glob.glob('run/checkpoint*')", f"search('a.tim', {options}, checkpoint_period=0.1)")
    assert list(Path("run").glob("checkpoint*")) and not Path("run/result").exists()
