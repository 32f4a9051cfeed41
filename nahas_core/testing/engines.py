"""The contract suite of engines."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from nahas_core.contracts.engines import WorkerSpec
from nahas_core.contracts.errors import NahasError
from nahas_core.pipeline.run import run_job
from nahas_core.testing.suite import Suite, perturb_after
from nahas_core.workers.client import WorkerClient


class EngineSuite(Suite):
    @contextmanager
    def open_client(self) -> Iterator[WorkerClient]:
        component = self.registry.get("engine", self.name)
        with closing(component.load()(component.options(**self.options))) as engine:
            assert engine.get_slot_count() >= 1, f"{self.name} must have at least one slot."
            with WorkerClient(engine, WorkerSpec(), 120) as client:
                yield client

    def test_results_match_in_process_results(self) -> None:
        original = self.simulate_candles()
        with self.open_client() as client:
            for candles in (original, original, perturb_after(original, self.bars // 2), original):
                actual = client.train_model(self.create_job(candles), 120)
                expected = run_job(self.create_job(candles), self.registry)
                assert np.allclose(
                    actual.test.forecast, expected.test.forecast, rtol=1e-9, atol=0
                ), f"{self.name} changed a job's result, or gave it another job's data."

    def test_job_error_is_propagated_and_worker_is_reusable(self) -> None:
        with self.open_client() as client:
            message = ""
            try:
                client.train_model(self.create_job(self.simulate_candles(bars=50)), 120)
            except NahasError as error:
                message = str(error)
            assert "Too few rows" in message, f"{self.name} did not propagate a worker's error."
            assert (
                client.train_model(self.create_job(self.simulate_candles()), 120).result.test.n > 0
            )
