"""Typed settings, read from TOML and from overrides."""
