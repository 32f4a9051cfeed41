"""The `weights` command. Every `nahas --help` imports this module, so it imports nothing heavy."""

from nahas_core.application import (
    Command,
    JsonOption,
    RunArgument,
    TextTable,
    hookimpl,
    print_json,
    print_table,
)


def weights(run: str) -> dict[str, int]:
    """Return the element count of each array in the model of `run`."""
    from nahas_core.application import Workspace

    store = Workspace().store
    model = store.load_model(store.load_trained_run(run).run)
    return {name: array.size for name, array in sorted(model.arrays.items())}


def print_weights(run: RunArgument, as_json: JsonOption = False) -> None:
    """List the arrays of a run's model."""
    sizes = weights(run)
    if as_json:
        print_json(sizes)
    else:
        print_table(TextTable(["Array", "Size"], [[name, str(sizes[name])] for name in sizes]))


@hookimpl
def nahas_commands() -> list[Command]:
    return [Command("weights", "nahas_mixer.cli:weights", print_weights)]
