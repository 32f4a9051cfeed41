"""Reads price files and DataFrames."""

from nahas_core.plugin import Component, hookimpl
from nahas_files.options import FileOptions
from nahas_files.sample import SampleOptions, load_sample


@hookimpl
def nahas_data_sources() -> list[Component]:
    return [
        Component(
            "file",
            "nahas_files.reading:read_source",
            FileOptions,
            "A price file",
            read_panel="nahas_files.reading:read_panel",
        ),
        Component("sample", load_sample, SampleOptions, "Real daily index prices, offline"),
    ]
