"""Time one process."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

DSE = Path(sys.executable).with_name("dse")


class Usage(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mib: float
    status: int


def measure(*command: object) -> Usage:
    """Run a command with its output discarded. CPU time includes its children's."""
    start_s = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    cpu_s = usage.ru_utime + usage.ru_stime
    return Usage(time.perf_counter() - start_s, cpu_s, usage.ru_maxrss / 1024, process.returncode)


def succeeded(*command: object) -> Usage:
    if (usage := measure(*command)).status:
        raise SystemExit(f"{shlex.join(map(str, command))} failed")
    return usage


def use_one_core() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
