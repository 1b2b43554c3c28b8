"""Processes that have done a job's imports already, for the jobs of one local `fedsc run`.

Starting Python and loading kernels or MLflow takes longer than a small job's work. So a job's
command hands its words and output to a worker if one is named in its environment, and the worker
forks to run them. Without one, as on a cluster, the command does the same by itself.
"""

import gc
import json
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

JOBS, PUBLISHER = "FEDSC_JOB_WORKER", "FEDSC_PUBLISH_WORKER"  # each holds a socket's path

Main = Callable[[list[str]], int]


def tune_process() -> None:
    """Before NumPy loads. Threads are spent on blocks of work, never within BLAS."""
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    gc.set_threshold(200_000)  # collecting garbage would be a third of the imports' time


def run_command(worker: str, main: Main) -> NoReturn:
    with socket.socket(socket.AF_UNIX) as line:
        if worker in os.environ and line.connect_ex(os.environ[worker]) == 0:
            socket.send_fds(line, [json.dumps(sys.argv[1:]).encode()], [1, 2])
            os._exit(int(line.recv(8) != b"0"))
    tune_process()
    _exit(main(sys.argv[1:]))


def _exit(code: int) -> NoReturn:
    """Without tearing the modules down."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


@contextmanager
def serving(worker: str, prepare: Callable[[], object], main: Main) -> Iterator[None]:
    """Jobs may call at once: they wait while the worker prepares."""
    import multiprocessing
    import tempfile

    process = None
    with tempfile.TemporaryDirectory(prefix="fedsc-") as folder:  # which only this user can enter
        with socket.socket(socket.AF_UNIX) as listener, suppress(OSError):  # a path too long
            listener.bind(address := str(Path(folder, "s")))
            listener.listen(1024)
            context = multiprocessing.get_context("fork")
            server = context.Process(target=_serve, args=(listener, prepare, main))
            server.start()
            process, os.environ[worker] = server, address
        try:
            yield
        finally:
            os.environ.pop(worker, None)
            if process:
                process.kill()
                process.join()


def _serve(listener: socket.socket, prepare: Callable[[], object], main: Main) -> None:
    import multiprocessing
    from multiprocessing.connection import wait

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with suppress(Exception):  # whatever fails will fail again in its own job
        prepare()
    gc.freeze()
    parent: Any = multiprocessing.parent_process()
    running: dict[Any, tuple[Any, socket.socket]] = {}
    while parent.sentinel not in (ready := wait([parent.sentinel, listener, *running])):
        for job, line in [running.pop(one) for one in ready if one in running]:
            job.join()
            with line, suppress(OSError):
                line.sendall(str(job.exitcode).encode())
                line.shutdown(socket.SHUT_RDWR)
        if listener in ready:
            line = listener.accept()[0]
            job = multiprocessing.get_context("fork").Process(target=_work, args=(line, main))
            job.start()
            running[job.sentinel] = job, line
    os._exit(0)


def _work(line: socket.socket, main: Main) -> None:
    words, outputs, *_ = socket.recv_fds(line, 2**16, 2)
    for number, output in enumerate(outputs, 1):
        os.dup2(output, number)
    _exit(main(json.loads(words)))
