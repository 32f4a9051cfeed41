"""The source of a plugin whose trainer and frameworks inject configurable faults."""

SOURCE = """
import os, pathlib, time
from nahas_core.plugin import Component, Framework, hookimpl
from nahas_core.models.ridge import RidgeOptions, RidgeTrainer

class SlowOptions(RidgeOptions):
    fault: str = "wait"

class SlowTrainer(RidgeTrainer):
    def __init__(self, options, task):
        super().__init__(options, task)
        self.fault = options.fault

    def fit(self, train, validation, progress):
        print("output from Python")
        os.write(1, b"output from C")
        pathlib.Path("fitting").touch()
        while self.fault == "wait" and not os.path.exists("go"):
            time.sleep(0.02)
        if self.fault == "die":
            os._exit(7)
        if self.fault == "raise":
            raise ZeroDivisionError("a bug")
        is_first_attempt = not os.path.exists("retried")
        if self.fault == "memory" or (self.fault == "memory_once" and is_first_attempt):
            pathlib.Path("retried").touch()
            raise MemoryError
        return super().fit(train, validation, progress)

@hookimpl
def nahas_trainers():
    return [
        Component("slow", SlowTrainer, SlowOptions),
        Framework("hanging", lambda: time.sleep(600)),
        Framework("unimportable", "not_installed:Backend"),
    ]
"""
