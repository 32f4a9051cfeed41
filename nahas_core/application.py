"""The API for command plugins. application.pyi lists it, and docs/plugins.md explains it.

Each name is imported on first use, so that registering a command does not slow `nahas --help`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub("nahas_core", __file__)
