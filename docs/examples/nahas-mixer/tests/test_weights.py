import json
import subprocess
import sys

import nahas_core as nahas


def test_weights_command_lists_output_layer(tmp_path, monkeypatch):
    monkeypatch.setenv("NAHAS_HOME", str(tmp_path))
    settings = {"data.source": "simulated", "data.bars": 1000, "train.epochs": 0}
    run = nahas.train(None, settings | {"model.name": "mixer", "window.horizon": 3})
    command = [sys.executable, "-m", "nahas_core", "weights", run.run, "--json"]
    sizes = json.loads(subprocess.check_output(command))
    assert sizes == nahas.weights(run.run)
    assert [size for name, size in sizes.items() if name.endswith("weights/head.bias")] == [3]
