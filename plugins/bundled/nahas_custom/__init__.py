"""Users' own models, with no packaging: a module class, a factory or a scikit-learn estimator."""

from nahas_core.plugin import Component, hookimpl


@hookimpl
def nahas_model_loaders() -> list[Component]:
    summary = "A Python object or FILE.py:NAME as a model"
    return [Component("custom", "nahas_custom.loading:load_model", summary=summary)]
