"""A real Dask cluster of worker processes on loopback gives the single machine's answers."""

import os
import signal
import threading
import time

import numpy as np
import pytest
from conftest import FEATURES, make_table
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import regcli


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("parts"), make_table(1000).sort_values("g")
    table.loc[table.index[::37], "a"] = np.nan
    for number, rows in enumerate(np.array_split(np.arange(1000), 7)):
        table.iloc[rows].to_csv(folder / f"{number}.csv", index=False)
    return sorted(folder.iterdir())


def figures(result):
    return result.table.select_dtypes("number").drop(columns="mae", errors="ignore")


def test_the_answers_are_the_same_even_if_a_worker_is_killed(client, files):
    address = client.scheduler.address
    for workflow, options in [
        (regcli.fit, {}),
        (regcli.fit, {"method": "lasso", "test_size": 0.2}),
        (regcli.fit, {"missing": "impute", "se": "hac", "degree": 2}),
        (regcli.cv, {"method": "ols,ridge", "group": "site"}),
        (regcli.poly_sweep, {"max_degree": 3}),
        (regcli.select, {}),
        (regcli.corr, {"features": "a,b,c"}),
    ]:
        options = {"features": FEATURES, **options}
        assert_allclose(
            figures(workflow(files, "y", scheduler=address, **options)),
            figures(workflow(files, "y", **options)),
            1e-8,
        )

    def kill_a_busy_worker():
        while not (busy := [worker for worker, tasks in client.processing().items() if tasks]):
            time.sleep(0.005)
        os.kill(processes[busy[0]], signal.SIGKILL)

    processes, killer = client.run(os.getpid), threading.Thread(target=kill_a_busy_worker, daemon=True)
    killer.start()
    survived = regcli.fit(files * 20, "y", features=FEATURES, scheduler=address)
    assert not killer.is_alive()
    assert_allclose(figures(survived), figures(regcli.fit(files * 20, "y", features=FEATURES)), 1e-8)


def test_what_a_cluster_cannot_do_is_refused(files, table):
    with pytest.raises(regcli.UsageError, match="applies to"):
        regcli.fit(files, "y", method="knn", scheduler="tcp://127.0.0.1:1")
    with pytest.raises(regcli.UsageError, match="files that the workers can open"):
        regcli.fit(table, "y", scheduler="tcp://127.0.0.1:1")
