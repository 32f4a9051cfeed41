"""neuralforecast. Its Transformers take no past covariates, so it only runs the LSTM."""

import logging

import pandas as pd
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MSE
from neuralforecast.models import LSTM
from work import PeerJob, measure_median_seconds

logging.disable(logging.WARNING)

COLUMNS = ["y", "open", "high", "low", "volume"]


def build_model(job, **options):
    model = LSTM(
        h=1,
        input_size=job.window,
        encoder_n_layers=len(job.model["layers"]),
        encoder_hidden_size=job.model["layers"][0],
        decoder_layers=1,
        hist_exog_list=COLUMNS[1:],
        loss=MSE(),
        learning_rate=job.learning_rate,
        num_lr_decays=1,  # a constant rate; the default gives a step size that PyTorch rejects
        windows_batch_size=job.batch_size,
        inference_windows_batch_size=job.batch_size,
        scaler_type="identity",
        random_seed=job.seed,
        **({"max_steps": job.steps} | job.get_lightning_options() | options),
    )
    table = pd.DataFrame(job.values, columns=COLUMNS)
    return NeuralForecast([model], freq=1), table.assign(unique_id=0, ds=table.index)


def fit_model(job_fields):
    models, table = build_model(job := PeerJob(job_fields))
    test_count, validation_count = job.test_stop - job.test_start, job.test_start - job.train_stop
    forecasts = models.cross_validation(table, n_windows=test_count, val_size=validation_count)
    return job.compute_metrics(forecasts.LSTM.to_numpy())


def fit_lstm(job_fields):
    """Return the test return R² of the best epoch."""
    job = PeerJob(job_fields)
    epoch_steps = job.train_stop // job.batch_size
    options = {"max_steps": job.epochs * epoch_steps, "val_check_steps": epoch_steps}
    models, table = build_model(job, **options, **job.get_early_stopping_options("ptl/val_loss"))
    test_count, validation_count = job.test_stop - job.test_start, job.test_start - job.train_stop
    forecasts = models.cross_validation(table, n_windows=test_count, val_size=validation_count)
    return job.compute_return_r2(forecasts.LSTM.to_numpy())


def time_prediction(job_fields, call_count):
    models, table = build_model(job := PeerJob(job_fields))
    models.fit(table[: job.train_stop])
    latest = table[-job.window :]
    return measure_median_seconds(lambda: models.predict(latest), call_count)
