"""The interfaces between the core and plugins, which import them from `nahas_core.plugin`."""
