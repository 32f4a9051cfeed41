"""Summary tables of a fit."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from nahas_gamlss.fitting import Fit
from nahas_gamlss.formulas.design import Design


@dataclass(frozen=True, repr=False)
class Summary:
    """Both tables are indexed by parameter and term."""

    heading: str
    coefficients: pd.DataFrame
    """estimate, standard_error, z and p_value, of the terms that are not smooth."""
    smooths: pd.DataFrame
    """The effective degrees of freedom, edf, of each smooth term."""

    def __repr__(self) -> str:
        tables = (table for table in (self.coefficients, self.smooths) if len(table))
        texts = (table.to_string(float_format="{:.4g}".format) for table in tables)
        return "\n\n".join([self.heading, *texts])


def build_summary(heading: str, designs: Mapping[str, Design], fit: Fit) -> Summary:
    parametric_rows, smooth_rows, standard_errors = [], [], fit.standard_errors
    for name, design in designs.items():
        for term, columns in design.iterate_term_slices():
            if term.is_smooth:
                smooth_rows.append((name, term.label, fit.edf[name][columns].sum()))
            else:
                rows = zip(
                    term.get_column_names(),
                    fit.coefficients[name][columns],
                    standard_errors[name][columns],
                    strict=True,
                )
                parametric_rows += [(name, *row) for row in rows]
    index = ["parameter", "term"]
    table = pd.DataFrame(parametric_rows, columns=[*index, "estimate", "standard_error"]).set_index(
        index
    )
    table["z"] = table["estimate"] / table["standard_error"]
    table["p_value"] = 2 * special.ndtr(-np.abs(table["z"].to_numpy(np.float64)))
    return Summary(
        heading, table, pd.DataFrame(smooth_rows, columns=[*index, "edf"]).set_index(index)
    )
