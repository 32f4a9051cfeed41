"""Registration of GAMLSS as a Nahas forecaster and as an error model for other forecasters."""

from pydantic import Field

from nahas_core.plugin import VOLATILITY_LOOKBACK_BARS, Component, Options, hookimpl


class ErrorOptions(Options):
    family: str = "TF"
    """A family supported on the real line: NO, LO, TF, PE, JSU, SST or SHASHo."""
    half_life: float = Field(default=12_000, ge=100)
    """The half-life of the sample weights in the fit, in bars."""
    penalty: float = Field(default=30, ge=0.01, le=1e9)
    """The strength of shrinkage towards the EWMA standard deviation, in equivalent samples."""

    def history(self) -> int:
        return VOLATILITY_LOOKBACK_BARS


class ForecasterOptions(ErrorOptions):
    location: float = Field(default=0, ge=0, le=1)
    """The fraction of a significant fitted median shift to apply. 0 disables fitting it."""


@hookimpl
def nahas_forecasters() -> list[Component]:
    return [
        Component(
            "gamlss",
            "nahas_gamlss.forecasting.models:GamlssForecaster",
            ForecasterOptions,
            "The distribution of the return at each step, from volatility features",
            uses_training=False,
            gives_distribution=True,
        )
    ]


@hookimpl
def nahas_distributions() -> list[Component]:
    summary = "A distribution of the model's errors, from volatility features"
    return [
        Component(
            "gamlss",
            "nahas_gamlss.forecasting.models:GamlssErrorModel",
            ErrorOptions,
            summary,
            uses_training=False,
        )
    ]
