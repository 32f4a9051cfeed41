"""The input of every peer: the samples of a Nahas run, as standardized returns."""

import time
from copy import deepcopy
from statistics import median
from types import SimpleNamespace

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

# Initial updates that are excluded from a peer's timing, as is its setup.
WARM_UP_STEPS = 5


class PeerJob(SimpleNamespace):
    """One fit, as `harness.build_peer_job` describes it. Column 0 of `values` is the target."""

    def __init__(self, job_fields):
        super().__init__(**job_fields)
        bars = pd.read_csv(self.path, usecols=["close", "open", "high", "low", "volume"])
        changes = bars[["close", "open", "high", "low"]].pct_change()
        changes = changes.assign(volume=np.log1p(bars.volume).diff()).fillna(0)
        scaled = changes / changes[: self.train_stop].std()
        self.values = scaled.to_numpy(np.float32)[: self.test_stop]
        self.update_times = []

    def get_windows(self, start, stop):
        """Return the inputs and targets for the target rows from `start` to `stop` (exclusive)."""
        all_windows = sliding_window_view(self.values, self.window, axis=0).transpose(0, 2, 1)
        return all_windows[start - self.window : stop - self.window].copy(), self.values[
            start:stop, :1
        ]

    def record_update_time(self, *arguments, **logs):
        self.update_times.append(time.perf_counter())

    def compute_return_r2(self, forecasts):
        actual = self.values[self.test_start :, 0]
        errors = np.reshape(forecasts, actual.shape) - actual
        return float(1 - (errors @ errors) / (actual @ actual))

    def compute_metrics(self, forecasts):
        assert len(self.update_times) == self.steps, (
            f"{len(self.update_times)} updates, not {self.steps}"
        )
        return {
            "seconds": (self.update_times[-1] - self.update_times[WARM_UP_STEPS - 1])
            / (self.steps - WARM_UP_STEPS),
            "return_r2": self.compute_return_r2(forecasts),
        }

    def get_lightning_options(self):
        """Options for a Lightning trainer that does nothing but train."""
        from pytorch_lightning.callbacks import LambdaCallback

        return {
            "accelerator": self.device,
            "callbacks": [LambdaCallback(on_train_batch_end=lambda *_: self.record_update_time())],
            "enable_checkpointing": False,
            "enable_model_summary": False,
            "enable_progress_bar": False,
            "gradient_clip_val": 1.0,
            "limit_val_batches": 0,
            "logger": False,
            "num_sanity_val_steps": 0,
        }

    def get_early_stopping_options(self, metric):
        """Lightning options that stop early on `metric` and restore the best weights."""
        from pytorch_lightning.callbacks import EarlyStopping

        class RestoringEarlyStopping(EarlyStopping):
            def on_validation_end(self, trainer, module):
                super().on_validation_end(trainer, module)
                if not self.wait_count:
                    self.best_weights = deepcopy(module.state_dict())

            def on_train_end(self, trainer, module):
                module.load_state_dict(self.best_weights)

        callback = RestoringEarlyStopping(
            metric, patience=self.patience, check_on_train_epoch_end=False
        )
        return self.get_lightning_options() | {"callbacks": [callback], "limit_val_batches": 1.0}


def measure_median_seconds(function, call_count):
    seconds = []
    for _ in range(call_count):
        start_time = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start_time)
    return {"seconds": median(seconds)}
