"""An example plugin: the `mixer` architecture and the `weights` command."""
