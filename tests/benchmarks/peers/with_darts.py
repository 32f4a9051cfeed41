"""darts. Its Transformer has a decoder too, which is kept to one layer over two positions."""

import logging

import numpy as np
from darts import TimeSeries
from darts.models import BlockRNNModel, RNNModel, TransformerModel
from work import PeerJob, measure_median_seconds

logging.disable(logging.WARNING)


def train_model(job):
    options = {
        "input_chunk_length": job.window,
        "output_chunk_length": 1,
        "dropout": 0.0,
        "batch_size": job.batch_size,
        "n_epochs": job.epochs,
        "optimizer_kwargs": {"lr": job.learning_rate},
        "random_state": job.seed,
        "pl_trainer_kwargs": job.get_lightning_options(),
    }
    architecture = job.model
    if architecture["name"] == "lstm":
        layers = architecture["layers"]
        model = BlockRNNModel(
            model="LSTM", hidden_dim=layers[0], n_rnn_layers=len(layers), **options
        )
    else:
        model = TransformerModel(
            d_model=architecture["width"],
            nhead=architecture["heads"],
            num_encoder_layers=architecture["blocks"],
            num_decoder_layers=1,
            dim_feedforward=architecture["feedforward"],
            activation="gelu",
            **options,
        )
    target, covariates = map(TimeSeries.from_values, (job.values[:, :1], job.values[:, 1:]))
    return model.fit(target[: job.train_stop], past_covariates=covariates), target, covariates


def fit_model(job_fields):
    model, target, covariates = train_model(job := PeerJob(job_fields))
    forecasts = model.historical_forecasts(
        target, past_covariates=covariates, start=job.test_start, retrain=False
    )
    return job.compute_metrics(forecasts.values())


def fit_until_early_stopping(jobs, model_class, covariate_kind, covariates, stride, **options):
    """Return the mean test return R² of the best epoch. `jobs` differ only in their series."""
    job = jobs[0]
    layers = job.model["layers"]
    model = model_class(
        model="LSTM",
        input_chunk_length=job.window,
        hidden_dim=layers[0],
        n_rnn_layers=len(layers),
        n_epochs=job.epochs,
        random_state=job.seed,
        pl_trainer_kwargs=job.get_early_stopping_options("val_loss"),
        **options,
    )
    targets = [TimeSeries.from_values(member.values[:, :1]) for member in jobs]
    covariates = [TimeSeries.from_values(values) for values in covariates]
    validation_rows = slice(job.validation_start - job.window, job.validation_stop)
    model.fit(
        [target[: job.train_stop] for target in targets],
        val_series=[target[validation_rows] for target in targets],
        stride=stride,
        **{covariate_kind: covariates, f"val_{covariate_kind}": covariates},
    )
    forecasts = model.historical_forecasts(
        targets,
        start=job.test_start,
        retrain=False,
        predict_kwargs={"batch_size": job.batch_size},
        **{covariate_kind: covariates},
    )
    pairs = zip(jobs, forecasts, strict=True)
    return float(np.mean([member.compute_return_r2(series.values()) for member, series in pairs]))


def fit_block_rnn(job_fields):
    job = PeerJob(job_fields)
    options = {"batch_size": job.batch_size, "optimizer_kwargs": {"lr": job.learning_rate}}
    return fit_until_early_stopping(
        [job],
        BlockRNNModel,
        "past_covariates",
        [job.values[:, 1:]],
        1,
        output_chunk_length=1,
        **options,
    )


def fit_sequence_rnn(job_fields):
    """One model for the job's `paths`. It reads covariates at the target's time, so they lag."""
    paths = job_fields.get("paths", [job_fields["path"]])
    jobs = [PeerJob(job_fields | {"path": path}) for path in paths]
    covariates = [np.vstack([job.values[:1, 1:], job.values[:-1, 1:]]) for job in jobs]
    options = {"batch_size": 8, "optimizer_kwargs": {"lr": 3 * jobs[0].learning_rate}}
    return fit_until_early_stopping(
        jobs,
        RNNModel,
        "future_covariates",
        covariates,
        64,
        training_length=jobs[0].window,
        **options,
    )


def time_prediction(job_fields, call_count, reuse_trainer, series_count):
    model, target, covariates = train_model(job := PeerJob(job_fields))
    target, covariates = ([series[-job.window :]] * series_count for series in (target, covariates))
    trainer = model.trainer if reuse_trainer else None  # by default each call builds one
    return measure_median_seconds(
        lambda: model.predict(1, target, past_covariates=covariates, trainer=trainer), call_count
    )
