"""A real Dask cluster on loopback gives the single machine's answers.

The workers are processes, so that they share nothing with the client, and so that one can be killed.
"""

import os
import signal

import dask
import numpy as np
import pytest
from conftest import FEATURES, make_table
from distributed import Client, LocalCluster, WorkerPlugin
from numpy.testing import assert_allclose

import regcli


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "silence_logs": 50}
    # Workers that are forked from a server import Dask once between them, even when one is restarted.
    with (
        dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Write a table with gaps in four files, none of which has all the levels."""
    folder = tmp_path_factory.mktemp("parts")
    table = make_table(1000).sort_values("g")
    table.loc[table.index[::37], "a"] = np.nan
    for number, rows in enumerate(np.split(np.arange(1000), [150, 450, 800])):
        table.iloc[rows].to_csv(folder / f"{number}.csv", index=False)
    return sorted(folder.iterdir())


def figures(result):
    return result.table.select_dtypes("number").drop(columns="mae", errors="ignore")


@pytest.mark.parametrize(
    ("workflow", "options"),
    [
        (regcli.fit, {}),
        (regcli.fit, {"method": "lasso", "test_size": 0.2}),
        (regcli.fit, {"missing": "impute", "se": "hac", "degree": 2}),
        (regcli.cv, {"method": "ols,ridge", "group": "site"}),
        (regcli.poly_sweep, {"max_degree": 3}),
        (regcli.select, {}),
        (regcli.corr, {"features": "a,b,c"}),
    ],
)
def test_the_answers_are_the_same(client, files, workflow, options):
    options = {"features": FEATURES, **options}
    on_cluster = workflow(files, "y", scheduler=client.scheduler.address, **options)
    local = workflow(files, "y", **options)
    assert_allclose(figures(on_cluster), figures(local), rtol=1e-8)


def test_scale_learns_the_same(client, files):
    options = {"formula": "y ~ I(scale(b)^2) + cut(a, c(-Inf, 0, Inf))", "method": "ols"}
    on_cluster = regcli.cv(files, scheduler=client.scheduler.address, **options)
    assert_allclose(figures(on_cluster), figures(regcli.cv(files, **options)), rtol=1e-8)


def test_a_method_that_holds_the_rows_is_refused(client, files):
    with pytest.raises(regcli.UsageError, match="applies to"):
        regcli.fit(files, "y", method="knn", scheduler=client.scheduler.address)


def test_rows_in_memory_are_refused(client, table):
    with pytest.raises(regcli.UsageError, match="files that the workers can open"):
        regcli.fit(table, "y", scheduler=client.scheduler.address)


def test_the_answer_is_the_same_if_a_busy_worker_is_killed(client, files):
    # These are local, so that they are sent by value and the worker need not import the tests.
    class DieAtWork(WorkerPlugin):
        def transition(self, key, start, finish, **details):
            if finish == "executing":
                os.kill(os.getpid(), signal.SIGKILL)

    async def doom(dask_worker):
        await dask_worker.plugin_add(plugin=DieAtWork(), name="die-at-work")

    victim, _ = client.nthreads()
    client.run(doom, workers=[victim])
    survived = regcli.fit(files, "y", features=FEATURES, scheduler=client.scheduler.address)
    assert victim not in client.nthreads()
    assert_allclose(figures(survived), figures(regcli.fit(files, "y", features=FEATURES)), rtol=1e-8)
