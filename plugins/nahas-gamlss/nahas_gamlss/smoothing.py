"""Estimation of penalty weights by the Fellner-Schall update (Wood and Fasiolo, 2017)."""

import numpy as np
from scipy import linalg

from nahas_core.plugin import Floats
from nahas_gamlss.newton import NewtonSolver, NotConverged, solve_cholesky
from nahas_gamlss.objective import Objective, QuadraticExpansion

#: The convergence threshold, in effective degrees of freedom (edf).
_TOLERANCE = 0.03
#: Updates are damped after the first round count; the tolerance grows after the second.
_UNDAMPED_ROUNDS, _STRICT_ROUNDS, _MAX_ROUNDS = 8, 20, 80
#: The largest factor by which a weight can decrease in one round.
_MAX_DECREASE_FACTOR = 100


def minimize_with_smoothing(solver: NewtonSolver) -> None:
    """Alternate Newton minimization and penalty weight updates until both converge."""
    objective = solver.objective
    is_estimated = np.array([p.weight is None and len(p.root) > 0 for _, p in objective.penalties])
    if not is_estimated.any():
        solver.minimize()
        return
    initial_weights = objective.penalty_weights
    low_weights, high_weights = initial_weights.copy(), initial_weights.copy()
    approximation = _QuadraticApproximation(solver)
    information = np.diag(approximation.information)
    for i in np.flatnonzero(is_estimated):
        # These weights halve the most and the least penalized direction, respectively.
        columns, penalty = objective.penalties[i]
        low_weights[i], high_weights[i] = (
            information[columns].mean() / linalg.svdvals(penalty.root)[[0, -1]] ** 2
        )
    bounds = (
        np.where(is_estimated, low_weights * 1e-12, initial_weights),
        np.where(is_estimated, high_weights * 1e5, initial_weights),
    )
    location_penalties, *other_penalties = (block.penalties for block in objective.blocks)
    needs_reml_adjustment = (
        location_penalties
        and other_penalties
        and any(penalty.weight is None for penalty in other_penalties[0])
    )
    weights, _ = approximation.optimize_weights(low_weights, low_weights, bounds[1])
    if needs_reml_adjustment:
        approximation.update_reml_adjustment()
    for round_index in range(_MAX_ROUNDS):
        objective.penalty_weights = weights
        # A loose tolerance suffices until the weights converge.
        solver.minimize(tolerance=max(10 / 3**round_index, 1e-4))
        approximation = _QuadraticApproximation(solver)
        adjustment_change = approximation.update_reml_adjustment() if needs_reml_adjustment else 0.0
        edf, _ = approximation.update_weights(weights)
        # Restart from low weights to detect high-frequency components, but only in early rounds:
        # later restarts could oscillate between optima.
        start_weights = (
            np.minimum(weights, low_weights) if round_index < _UNDAMPED_ROUNDS else weights
        )
        proposed_weights, proposed_edf = approximation.optimize_weights(start_weights, *bounds)
        if max(np.abs(proposed_edf - edf).max(), adjustment_change / 3) < _TOLERANCE * max(
            1, round_index - _STRICT_ROUNDS
        ):
            objective.penalty_weights = weights
            solver.minimize()
            return
        # Damp the update: it ignores how the information depends on the weights, and can cycle.
        step_fraction, proposed_weights = (
            min(1.0, _UNDAMPED_ROUNDS / (round_index + 1)),
            np.maximum(proposed_weights, weights / _MAX_DECREASE_FACTOR),
        )
        weights = np.where(
            is_estimated,
            weights ** (1 - step_fraction) * proposed_weights**step_fraction,
            initial_weights,
        )
    raise NotConverged(f"the penalty weights were still changing after {_MAX_ROUNDS} rounds")


class _QuadraticApproximation:
    """Predicts the fit at other penalty weights without a pass over the data.

    The update requires a positive, stable curvature such as the expected information. The
    location's curvature is therefore clipped at zero per row, and each other parameter's is
    averaged over the rows.
    """

    def __init__(self, solver: NewtonSolver) -> None:
        self.solver, objective = solver, solver.objective
        self.information = np.zeros((objective.size, objective.size))
        self._location_chunks = []
        for y, weights, designs, etas, theta in objective.evaluate_chunks(solver.coefficients):
            curvatures = objective.family.curvature(y, *theta)
            for i, (columns, link) in enumerate(
                zip(objective.slices, objective.links, strict=True)
            ):
                row_information = (
                    weights * curvatures[i][i] * link.slopes(etas[i], theta[i])[0] ** 2
                )
                row_information = (
                    weights * np.abs(row_information.sum() / weights.sum())
                    if i
                    else np.maximum(row_information, 0)
                )
                if objective.blocks[i].size:
                    self.information[columns, columns] += (
                        designs[i] * row_information @ designs[i].T
                    )
                if not i:
                    self._location_chunks.append((row_information, designs, etas, theta))

    def update_reml_adjustment(self) -> float:
        """Set the solver's adjustment, and return the implied step in standard errors.

        A smooth location can interpolate an isolated row while a smooth sigma tends to zero there,
        so the likelihood is unbounded. As in REML, the adjustment adds the location's variance to
        each squared residual: Σ leverage·(current sigma / sigma)² / 2, to second order.
        """
        solver, objective = self.solver, self.solver.objective
        if objective.family.support.discrete or objective.blocks[1].parameter != "sigma":
            return 0.0
        covariance = self._compute_covariance()
        adjustment = QuadraticExpansion.create_zero(objective.size)
        location, scale = objective.slices[:2]
        for row_information, (
            location_design,
            scale_design,
            *_,
        ), etas, theta in self._location_chunks:
            leverage = row_information * np.sum(
                covariance[location, location] @ location_design * location_design, axis=0
            )
            log_sigma_derivative = objective.links[1].slopes(etas[1], theta[1])[0] / theta[1]
            adjustment.gradient[scale] -= scale_design @ (leverage * log_sigma_derivative)
            adjustment.curvature[scale, scale] += (
                scale_design * (2 * leverage * log_sigma_derivative**2) @ scale_design.T
            )
        change = (
            adjustment.gradient
            - solver.adjustment.recenter(solver.coefficients - solver.adjustment_origin).gradient
        )
        solver.adjustment, solver.adjustment_origin = adjustment, solver.coefficients
        return float(np.sqrt(change @ covariance @ change))

    def update_weights(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return each penalty's edf at `weights`, and the Fellner-Schall update of `weights`."""
        objective = self.solver.objective
        objective.penalty_weights = weights
        covariance = self._compute_covariance()
        optimum = self.solver.coefficients - covariance @ self.solver.expand_objective().gradient
        roots = [(columns, penalty.root) for columns, penalty in objective.penalties]
        edf_reduction = weights * [
            np.sum(root @ covariance[columns, columns] * root) for columns, root in roots
        ]
        roughness = np.array([np.sum((root @ optimum[columns]) ** 2) for columns, root in roots])
        edf = np.maximum(_compute_effective_ranks(objective) - edf_reduction, 1e-12)
        return edf, edf / np.maximum(roughness, 1e-200)

    def optimize_weights(
        self, weights: Floats, lower_bounds: Floats, upper_bounds: Floats
    ) -> tuple[Floats, Floats]:
        """Iterate `update_weights` within the bounds, and return the final weights and edf."""
        previous_edf = np.full(len(weights), np.inf)
        for _ in range(200):
            edf, proposed_weights = self.update_weights(weights)
            if np.abs(edf - previous_edf).max() < _TOLERANCE / 100:
                break
            previous_edf, weights = edf, np.clip(proposed_weights, lower_bounds, upper_bounds)
        return weights, edf

    def _compute_covariance(self) -> Floats:
        penalty = self.solver.objective.expand_penalty(self.solver.coefficients).curvature
        return solve_cholesky(self.information + penalty, np.eye(len(penalty)))


def _compute_effective_ranks(objective: Objective) -> Floats:
    """Apportion the rank of each block's total penalty among its penalties.

    Penalties that do not overlap get their own ranks.
    """
    ranks: list[float] = []
    for block in objective.blocks:
        roots = [penalty.root for penalty in block.penalties]
        if len(roots) < 2:
            ranks += map(len, roots)
            continue
        weights = objective.penalty_weights[len(ranks) :][: len(roots)]
        pairs = list(zip(weights, roots, strict=True))
        normalized_roots = np.vstack(
            [(w > 0) * root / (np.linalg.norm(root) or 1) for w, root in pairs]
        )
        left_vectors = np.linalg.svd(np.vstack([np.sqrt(w) * root for w, root in pairs]))[0]
        leverage = np.sum(left_vectors[:, : np.linalg.matrix_rank(normalized_roots)] ** 2, axis=1)
        ranks += map(np.sum, np.split(leverage, np.cumsum([len(root) for root in roots[:-1]])))
    return np.array(ranks, dtype=np.float64)
