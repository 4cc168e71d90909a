"""Where targets run: in this process, on local cores, or on a Dask cluster."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from typing import TypeAlias

from dse.files.errors import InfeasibleError, InputError
from dse.search.sweep.target import SweepRow, Target, answer, code_fingerprint

RowStream: TypeAlias = Generator[tuple[Target, SweepRow], None, None]

_CONNECT_TIMEOUT_S = 5
_FIRST_WORKER_TIMEOUT_S = 30
_RESUME = "Run the same command again to resume."


def on_local_cores(targets: Sequence[Target], jobs: int | None) -> RowStream:
    """Yield each answer as it comes."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    workers, code = min(jobs or cores, len(targets)), code_fingerprint()
    if workers <= 1:
        yield from ((target, answer(target, code)) for target in targets)
        return
    stop, stopper = multiprocessing.Pipe(duplex=False)
    pool = ProcessPoolExecutor(workers, initializer=_follow_parent, initargs=(stop,))
    with stop, stopper, pool:
        try:
            futures = {pool.submit(answer, target, code): target for target in targets}
            for future in as_completed(futures):
                yield futures[future], future.result()
        except BrokenExecutor as error:
            raise InfeasibleError(f"A worker process was killed. {_RESUME}") from error
        finally:
            stopper.send(None)


def on_cluster(targets: Sequence[Target], scheduler: str) -> RowStream:
    """Yield each answer as it comes. Dask gives a lost worker's targets to another."""
    try:
        import distributed
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Run: pip install distributed") from error
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler {scheduler}: no Dask scheduler answers there. "
            "Start one with 'dask scheduler --host 127.0.0.1', and give its address."
        ) from error
    with _muted("distributed.client"), client:
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_TIMEOUT_S)
            futures = {client.submit(answer, t, code_fingerprint(), pure=False): t for t in targets}
            for future in distributed.as_completed(futures, loop=client.loop):
                yield futures[future], future.result()
        except Exception as error:
            if client.status == "running" and isinstance(error, TimeoutError):
                raise InfeasibleError(
                    f"--scheduler {scheduler}: it has no worker. Start one with 'dask worker'."
                ) from error
            lost = distributed.KilledWorker | CancelledError | OSError
            if client.status == "running" and not isinstance(error, lost):
                raise
            raise InfeasibleError(
                f"--scheduler {scheduler}: the cluster failed. {_RESUME}"
            ) from error


@contextmanager
def _muted(logger_name: str) -> Iterator[None]:
    """Dask logs a traceback when it loses its scheduler, which our own error already reports."""
    logger = logging.getLogger(logger_name)
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


def _follow_parent(stop: Connection) -> None:
    """Ignore Ctrl-C, and exit when the parent process says to stop or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait_and_exit() -> None:
        if parent := multiprocessing.parent_process():
            wait([stop, parent.sentinel])
            os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()
