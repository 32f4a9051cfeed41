"""Serves the dashboard on loopback, and fills a store, for its tests and its benchmark."""

import json
import re
import subprocess
from contextlib import contextmanager

from support import NAHAS_COMMAND

from nahas_core.store import schema
from nahas_core.store.run_fields import index_run
from nahas_core.store.runs import RunStore


@contextmanager
def serve_dashboard(*options):
    """Run `nahas ui` on a free loopback port, and yield its URL, which ends with a slash."""
    command = [*NAHAS_COMMAND, "ui", "--port=0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.terminate()


def insert_run_copies(run_id, indices):
    """Insert a database row like that of `run_id` for each of `indices`, with varied fields."""
    database = RunStore().database
    row = dict(database.read(schema.runs.select().filter_by(id=run_id))[0]._mapping)
    result, summary = json.loads(row["result"]), json.loads(row["summary"])

    def insert_rows(connection):
        for index in indices:
            result.update(run=f"ridge-{index:010x}", tags=["copy", f"batch{index // 100}"])
            result["setup"]["symbol"] = f"COIN{index % 3}"
            result["config"]["window"]["size"] = 8 << index % 4
            summary["return_r2"] = -(index * 7919 % 10_007) / 1e6
            fields = {"id": result["run"], "created": 1_600_000_000_000 + index}
            fields |= {"result": json.dumps(result), "summary": json.dumps(summary)}
            connection.execute(schema.runs.insert(), row | fields)
            index_run(connection, row | fields)

    database.write(insert_rows)
