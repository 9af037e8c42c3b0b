"""Running the steps on Dask. If a worker is lost, Dask runs its steps again on another, with the same result."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from rulec.base import progress
from rulec.learners.merge.runners import Pending
from rulec_runtime.errors import RulecError

try:
    import dask
    import distributed
except ImportError:
    raise RulecError(
        "learning from several files runs on Dask; install it with: pip install 'rulec[dask]', or give --jobs 1"
    ) from None

_CONNECT_SECONDS = 10


class OnDask:
    def __init__(self, client: Any) -> None:
        self._client = client

    def submit(self, step: Callable[..., Any], *arguments: Any) -> Pending:
        return self._client.submit(step, *arguments, pure=False)

    def gather(self, results: Sequence[Pending]) -> list[Any]:
        try:
            return list(self._client.gather(list(results)))
        except distributed.KilledWorker:
            raise RulecError(
                "workers died again and again on one step, perhaps for want of memory; use smaller files"
            ) from None
        except distributed.client.FutureCancelledError as error:
            raise RulecError(f"the cluster gave up on the work: {error.reason}") from None


@contextmanager
def on_this_machine(workers: int) -> Iterator[OnDask]:
    """A cluster of single-threaded processes that listens on the loopback interface only."""
    with ExitStack() as stack:
        with progress.stage(f"starting {workers} workers"):
            cluster = stack.enter_context(local_cluster(workers))
            client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
        yield OnDask(client)


@contextmanager
def local_cluster(workers: int) -> Iterator[Any]:
    with (
        TemporaryDirectory(prefix="rulec-") as scratch,
        dask.config.set({"temporary-directory": scratch, "distributed.worker.profile.enabled": False}),
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster


@contextmanager
def on_scheduler(address: str) -> Iterator[OnDask]:
    try:
        with progress.stage(f"connecting to {address}"):
            client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RulecError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        with progress.stage("waiting for a worker"):
            client.wait_for_workers(1)
        yield OnDask(client)
