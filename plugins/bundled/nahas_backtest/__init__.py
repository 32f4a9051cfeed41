"""Trading rules and costs on stored forecasts."""
