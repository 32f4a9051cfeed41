"""EvoMSN (Qin et al. 2024, arXiv 2409.19718): multi-scale normalization, one view per period."""

from nahas_core.plugin import Component, hookimpl
from nahas_evomsn.normalizers import EvoMSN, EvoMSNLike
from nahas_evomsn.options import EvoMSNOptions, ScaleOptions


@hookimpl
def nahas_normalizers() -> list[Component]:
    return [
        Component("evomsn", EvoMSN, EvoMSNOptions, "Multi-scale, with predicted statistics"),
        Component("evomsn_like", EvoMSNLike, ScaleOptions, "Multi-scale, with the last statistics"),
    ]
