"""ARIMA, seasonal HAR and GARCH as Nahas forecasters."""

from pydantic import Field

from nahas_core.plugin import Component, Options, hookimpl

#: The number of observations that an ARIMA forecast is conditioned on.
FILTER_LENGTH = 1000


class ArimaOptions(Options):
    p: int | None = Field(default=None, ge=0, le=48)
    """Autoregressive order; by default chosen from 0 to 2 by AIC on the training split."""
    d: int = Field(default=1, ge=0, le=1)
    """1 models the log returns (differences under absolute changes), and 0 the level."""
    q: int | None = Field(default=None, ge=0, le=48)
    """Moving-average order; by default chosen like `p`."""

    def history(self) -> int:
        return FILTER_LENGTH + 1


class VolatilityOptions(Options):
    def history(self) -> int:
        # The weight of an earlier bar is below 1e-8 for a GARCH beta of up to 0.998.
        return 10_000


@hookimpl
def nahas_forecasters() -> list[Component]:
    volatility_models = [
        ("har", "HarForecaster", "The naive forecast with a seasonal HAR distribution"),
        ("garch", "GarchForecaster", "The naive forecast with a GARCH(1,1)-t distribution"),
    ]
    return [
        Component(
            "arima",
            "nahas_statsmodels.arima:ArimaForecaster",
            ArimaOptions,
            "ARIMA with a constant, fitted once by maximum likelihood",
            uses_training=False,
        ),
        *(
            Component(
                name,
                f"nahas_statsmodels.volatility:{class_name}",
                VolatilityOptions,
                summary,
                uses_training=False,
                gives_distribution=True,
            )
            for name, class_name, summary in volatility_models
        ),
    ]
