"""The fraction of an LSTM run's time that is spent in the EvoMSN normalizer."""

import time

import nahas_core as nahas
from nahas_evomsn import EvoMSN

normalizer_seconds = 0.0


def add_timing(method):
    def wrapper(*arguments):
        global normalizer_seconds
        start_time = time.perf_counter()
        result = method(*arguments)
        normalizer_seconds += time.perf_counter() - start_time
        return result

    return wrapper


if __name__ == "__main__":
    EvoMSN.fit, EvoMSN.transform = add_timing(EvoMSN.fit), add_timing(EvoMSN.transform)
    settings = {"data": {"source": "simulated", "bars": 5000}, "normalizer.name": "evomsn"}
    settings |= {"study.engine": "inline", "train.epochs": 2}
    nahas.train(None, settings | {"train.epochs": 0, "data.bars": 1000})  # imports the framework
    normalizer_seconds, start_time = 0.0, time.perf_counter()
    nahas.train(None, settings)
    total_seconds = time.perf_counter() - start_time
    print(
        f"{normalizer_seconds:.1f} s of {total_seconds:.1f} s: "
        f"{normalizer_seconds / total_seconds:.1%}"
    )
