"""Where batches run: in this process, on this machine's cores, or on a Dask cluster."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from sdrsearch.errors import InputError, SdrsearchError

_CONNECT_S = 10
_FIRST_WORKER_S = 300
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: Callable[[], int]
    in_flight: int
    """Batches handed out for each worker, so that none waits for its next."""


def open_workers(count: int, scheduler: str | None) -> AbstractContextManager[Workers]:
    if scheduler:
        return _cluster(scheduler)
    return _this_process() if count == 1 else _cores(count)


class _AtOnce(Executor):
    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(function(*args, **kwargs))
        return future


@contextmanager
def _this_process() -> Iterator[Workers]:
    with threadpool_limits(1):  # as in a worker, so that sums round the same way
        yield Workers(_AtOnce(), lambda: 1, 1)


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when the parent does, even by `kill -9`."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threadpool_limits(1)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cores(count: int) -> Iterator[Workers]:
    from joblib.externals.loky import ProcessPoolExecutor

    # A forked worker need not import everything again, but only a lone thread forks safely.
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    pool = ProcessPoolExecutor(
        count,
        context=multiprocessing.get_context("fork") if can_fork else None,
        initializer=_serve,
        initargs=(os.getpid(),),
        env=_ONE_THREAD,
    )
    try:
        yield Workers(pool, lambda: count, 2)
    except BrokenExecutor as error:
        raise SdrsearchError(
            "a worker died, perhaps for lack of memory; run again, with fewer --workers"
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError("--scheduler needs Dask: pip install 'sdrsearch[cluster]'") from error
    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler {address}: {error}; give a running scheduler, like tcp://HOST:8786"
        ) from error

    with client:
        try:
            if not client.nthreads():
                logging.getLogger(__name__).warning("Waiting for a worker to join %s.", address)
                client.wait_for_workers(1, timeout=_FIRST_WORKER_S)
            executor = client.get_executor(pure=False)
            yield Workers(executor, lambda: max(1, sum(client.nthreads().values())), 2)
        except (OSError, CancelledError, KilledWorker) as error:
            raise SdrsearchError(
                f"the cluster at {address} failed ({error!r:.200}); run again to go on"
            ) from error
