"""Scores a table of gas states with Ray Data, and checks the result against one process's.

    python score_table.py [--rows N]

It starts a cluster of two worker nodes on loopback. On a cluster of your own, only `Scorer` and `score` are
needed: put the package where every node can read it, and use target="x86-64" if their CPUs differ.
"""

import argparse
import contextlib
import os
import site
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

import ferrule

MODEL = Path(__file__).resolve().parent.parent / "equation_of_state/model.onnx"
WORKERS = 2
BLOCK_ROWS = 100_000

Columns = dict[str, NDArray[Any]]


class Scorer:
    """Ray makes one for each worker. The weights are mapped read-only, so a node holds them once."""

    def __init__(self, package: Path) -> None:
        self.model = ferrule.load(package)
        self.load = uuid.uuid4().int >> 65  # Shows which load scored a row.

    def __call__(self, batch: Columns) -> Columns:
        states = np.stack([batch["log_density"], batch["log_temperature"]], axis=1)
        log_pressure, log_energy = self.model.flat(states)
        return {
            "row": batch["row"],
            "log_pressure": log_pressure[:, 0],
            "log_energy": log_energy[:, 0],
            "load": np.full(len(states), self.load),
        }


def score(package: Path, table: Path, scores: Path) -> None:
    import ray.data

    # Otherwise the first scorer may have done all the work before the others start.
    ray.data.DataContext.get_current().wait_for_min_actors_s = 120
    blocks = ray.data.read_parquet(str(table)).repartition(target_num_rows_per_block=BLOCK_ROWS)
    blocks.map_batches(
        Scorer,
        fn_constructor_args=[package],
        batch_size=50_000,
        compute=ray.data.ActorPoolStrategy(size=WORKERS, max_tasks_in_flight_per_actor=1),
        resources={"scorer": 1},
    ).write_parquet(str(scores))


@contextlib.contextmanager
def loopback_cluster(scratch: Path) -> Iterator[None]:
    """A head node that computes nothing, and worker nodes with room for one scorer each."""
    # Ray reads these as it is imported. Unless its home folder says where the cluster runs, it asks the
    # metadata addresses of several clouds, even with its usage reports turned off.
    (scratch / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=str(scratch), RAY_TMPDIR=str(scratch))
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    import ray
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        cluster.add_node(num_cpus=0, include_dashboard=False)
        for _ in range(WORKERS):
            cluster.add_node(num_cpus=2, resources={"scorer": 1})
        ray.init(cluster.address)
        yield
    finally:
        ray.shutdown()
        cluster.shutdown()


def write_table(folder: Path, rows: int) -> Columns:
    chance = np.random.default_rng(0)
    columns: Columns = {
        "row": np.arange(rows),
        "log_density": chance.uniform(-6, 0, rows).astype(np.float32),
        "log_temperature": chance.uniform(3.5, 5.5, rows).astype(np.float32),
    }
    folder.mkdir()
    # The files are of about one length: Ray reads all in batches no longer than the one that it lists first.
    for some in np.array_split(columns["row"], max(rows // BLOCK_ROWS, 1)):
        pq.write_table(pa.table(columns).take(some), folder / f"{some[0]}.parquet")
    return columns


def main() -> None:
    parser = argparse.ArgumentParser(description="Scores a table with Ray Data.")
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        package = scratch / "eos"
        # A row then has the same bits however Ray cuts the table into batches.
        ferrule.compile(MODEL, reproducible=True).save(package)
        columns = write_table(scratch / "table", rows)
        with loopback_cluster(scratch):
            score(package, scratch / "table", scratch / "scores")
        scores = pq.read_table(scratch / "scores").sort_by("row")
        alone = Scorer(package)(columns)
    for column in ("row", "log_pressure", "log_energy"):
        np.testing.assert_array_equal(scores[column].to_numpy(), alone[column], strict=True)
    loads = len(scores["load"].unique())
    print(f"{rows} rows were scored by {loads} loads of the package, and equal one process's result")


if __name__ == "__main__":
    main()
