"""Plain `Model.fit`, over windows that are already in memory. XLA is off: on a CPU it is slower."""

import keras
from work import PeerJob


def fit_model(job_fields):
    job = PeerJob(job_fields)
    keras.utils.set_random_seed(job.seed)
    inputs, targets = job.get_windows(job.window, job.train_stop)
    *inner_units, last_units = job.model["layers"]
    model = keras.Sequential(
        [
            keras.Input(inputs.shape[1:]),
            *(keras.layers.LSTM(units, return_sequences=True) for units in inner_units),
            keras.layers.LSTM(last_units),
            keras.layers.Dense(1),
        ]
    )
    optimizer = keras.optimizers.Adam(job.learning_rate, global_clipnorm=1.0)
    model.compile(optimizer, "mse", jit_compile=False)
    timing_callback = keras.callbacks.LambdaCallback(on_train_batch_end=job.record_update_time)
    model.fit(inputs, targets, job.batch_size, job.epochs, verbose=0, callbacks=[timing_callback])
    test_inputs, _ = job.get_windows(job.test_start, job.test_stop)
    return job.compute_metrics(model.predict(test_inputs, job.batch_size, verbose=0))
