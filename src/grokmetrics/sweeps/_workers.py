"""The default executor of a sweep."""

import multiprocessing
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any

lazy import loky

_WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    # glibc would hand each step's activations back to the system, and fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
}


class InThisProcess(Executor):
    """Tells a sweep to do its runs itself, one after another."""


class Workers(ThreadPoolExecutor):
    """Single-threaded processes, each in a pool of its own so that a crash breaks no other run.

    loky starts them, since it can send a function that was defined in a notebook.
    """

    def __init__(self, count: int | None) -> None:
        super().__init__(count or loky.cpu_count())
        self._pools: dict[int, Any] = {}
        self._jobs: dict[int, Future[Any]] = {}
        self._lock, self._is_closed = threading.Lock(), False

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._call, fn, *args, **kwargs)

    def _call(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        thread = threading.get_ident()
        with self._lock:
            if self._is_closed:
                raise RuntimeError("The sweep has ended.")
            if thread not in self._pools:
                # The timeout ends a worker that is left idle by a killed parent.
                self._pools[thread] = loky.ProcessPoolExecutor(
                    1,
                    timeout=10,
                    env=_WORKER_ENVIRONMENT,
                    initializer=_start_children_by,
                    initargs=(multiprocessing.get_start_method(allow_none=True),),
                )
            job = self._jobs[thread] = self._pools[thread].submit(fn, *args, **kwargs)
        try:
            return job.result()
        except loky.BrokenProcessPool:
            with self._lock:
                del self._pools[thread]
            raise

    def close(self) -> None:
        """Ends the workers now, whatever they are running."""
        self.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._is_closed, pools = True, dict(self._pools)
        for thread, pool in pools.items():
            pool.shutdown(wait=False, kill_workers=not self._jobs[thread].done())


def _start_children_by(method: str | None) -> None:
    """A worker inherits loky's start method, which a `DataLoader` cannot use."""
    multiprocessing.set_start_method(method, force=True)
