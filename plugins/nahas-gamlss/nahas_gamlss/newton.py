"""Newton's method with step halving, for designs with orthonormal columns."""

from itertools import product

import numpy as np
from scipy import linalg

from nahas_core.plugin import Floats, NahasError
from nahas_gamlss.domains import REAL
from nahas_gamlss.objective import Objective, QuadraticExpansion

#: The convergence threshold on the predicted decrease in deviance, for a mean weight of one.
_TOLERANCE = 1e-6
#: The threshold that applies when rounding error prevents any further decrease.
_STALL_TOLERANCE = 1e-2
#: The per-row threshold above which only the location and scale are updated.
_WARM_UP_TOLERANCE = 0.01


class NotConverged(NahasError):
    """The fit did not reach a maximum of the likelihood."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"The fit did not converge: {reason}. "
            "Try fewer terms, or a family with fewer parameters."
        )


class NewtonSolver:
    """Minimizes an `Objective`. `loss` is the loss's expansion at the current `coefficients`."""

    def __init__(
        self, objective: Objective, initial_coefficients: Floats, max_iterations: int
    ) -> None:
        self.objective = objective
        self.coefficients = initial_coefficients
        self.max_iterations = max_iterations
        self.mean_weight = float(objective.weights.sum() / np.count_nonzero(objective.weights))
        self.iterations = 0
        self.adjustment_origin = initial_coefficients
        self.adjustment = QuadraticExpansion.create_zero(objective.size)
        """A quadratic term added to the objective, expanded at `adjustment_origin`."""
        self.loss = objective.expand_loss(initial_coefficients, "hessian")
        if self.loss.value == np.inf:
            raise NotConverged("the likelihood is zero or infinite at the initial values")

    def minimize(self, tolerance: float = _TOLERANCE) -> None:
        """Minimize the objective for its current penalty weights."""
        # Shapes stay fixed during warm-up; otherwise they diverge to absorb the initial error.
        location_scale_columns = slice(self.objective.slices[:2][-1].stop)
        warm_up_threshold = (
            _WARM_UP_TOLERANCE * self.objective.weights.sum()
            if location_scale_columns.stop < self.objective.size
            else np.inf
        )
        is_smooth = self.objective.family.smooth
        for iteration in range(self.max_iterations):
            current = self.expand_objective()
            if warm_up_threshold < np.inf:
                step = self._compute_step(location_scale_columns)
                if -step @ current.gradient > warm_up_threshold and self._search_line(step):
                    self.iterations += 1
                    continue
                warm_up_threshold = np.inf
            step = self._compute_step(slice(None))
            predicted_decrease = float(-step @ current.gradient)
            if predicted_decrease < tolerance * self.mean_weight:
                return
            self.iterations += 1
            # Step sizes tend to zero near a cusp, so the threshold grows with each iteration.
            min_decrease = self.mean_weight * (
                _TOLERANCE if is_smooth else min(_TOLERANCE * 1.3**iteration, _STALL_TOLERANCE)
            )
            if self._search_line(step) > max(
                1e-3 * min(predicted_decrease, self.mean_weight), 0 if is_smooth else min_decrease
            ):
                continue
            # Update by block, so that a parameter at a cusp or limit does not stall the others.
            for columns in self.objective.slices:
                self._search_line(self._compute_step(columns))
            if current.value - self.expand_objective().value > min_decrease:
                continue
            if is_smooth and predicted_decrease > _STALL_TOLERANCE * self.mean_weight:
                raise NotConverged(
                    f"the line search failed before {self._find_unconverged_parameter(step)} "
                    "converged"
                )
            if is_smooth or not self._perturb_location():
                return
        raise NotConverged(
            f"{self._find_unconverged_parameter(step)} was still changing after "
            f"{self.max_iterations} iterations (max_iterations)"
        )

    def expand_objective(self) -> QuadraticExpansion:
        """Return the expansion of the loss, penalties and adjustment at `coefficients`."""
        return self.loss + self._expand_regularization(self.coefficients)

    def compute_hessian(self, columns: slice = slice(None)) -> Floats:
        """Return the Hessian block for `columns`, with negative eigenvalues made positive."""
        penalty = self._expand_regularization(self.coefficients).curvature[columns, columns]
        hessian = self.loss.curvature[columns, columns] + penalty
        try:
            linalg.cholesky(hessian)
        except linalg.LinAlgError:
            # Generalized eigenvalues relative to the scores' outer product are dimensionless.
            metric = (
                self.objective.expand_loss(self.coefficients, "outer").curvature[columns, columns]
                + penalty
            )
            metric += np.diag(1e-10 * (np.diag(metric) + np.abs(np.diag(hessian))) + 1e-300)
            try:
                eigenvalues, eigenvectors = linalg.eigh(hessian, metric)
            except (linalg.LinAlgError, ValueError):
                raise NotConverged("the likelihood overflows") from None
            dual_vectors = metric @ eigenvectors
            floor = 1e-2 * min(1.0, np.abs(eigenvalues).max())
            return np.asarray(
                dual_vectors * np.maximum(np.abs(eigenvalues), floor) @ dual_vectors.T
            )
        return hessian

    def _expand_regularization(self, coefficients: Floats) -> QuadraticExpansion:
        return self.objective.expand_penalty(coefficients) + self.adjustment.recenter(
            coefficients - self.adjustment_origin
        )

    def _compute_step(self, columns: slice) -> Floats:
        """Return the Newton step for `columns`, with the other coefficients fixed."""
        step = np.zeros_like(self.coefficients)
        step[columns] = -solve_cholesky(
            self.compute_hessian(columns), self.expand_objective().gradient[columns]
        )
        return step

    def _search_line(self, step: Floats) -> float:
        """Apply `step` with backtracking and return the objective's decrease, or 0 on failure."""
        objective, current = self.objective, self.expand_objective()
        # Bound the step, which could otherwise reach a plateau where a shape's gradient vanishes.
        for i, (columns, link) in enumerate(zip(objective.slices, objective.links, strict=True)):
            if i > 1 or link.domain != REAL:
                max_norm = max(2.0, float(np.linalg.norm(self.coefficients[columns])) / 4)
                step = step * (max_norm / max(max_norm, float(np.linalg.norm(step[columns]))))
        if not step.any():
            return 0.0
        for halvings in range(30):
            candidate = self.coefficients + step
            loss = objective.expand_loss(candidate, "value" if halvings else "hessian")
            decrease = current.value - loss.value - self._expand_regularization(candidate).value
            if decrease > -0.1 * step @ current.gradient:
                loss = objective.expand_loss(candidate, "hessian") if halvings else loss
                if loss.value < np.inf:
                    self.coefficients, self.loss = candidate, loss
                    return decrease
            step = step / 2
        return 0.0

    def _perturb_location(self) -> bool:
        """Search near the location coefficients, since each row's cusp can be a local minimum.

        Return whether a lower objective value was found.
        """
        columns, initial = self.objective.slices[0], self.coefficients
        best = initial
        best_value = self.expand_objective().value - _STALL_TOLERANCE * self.mean_weight
        directions = linalg.inv(linalg.cholesky(self.compute_hessian(columns) / self.mean_weight)).T
        for direction, length in product(directions, (-4, 4, -1, 1, -0.25, 0.25)):
            candidate = best + np.pad(length * direction, (0, len(initial) - len(direction)))
            loss = self.objective.expand_loss(candidate, "value")
            value = (loss + self._expand_regularization(candidate)).value
            if value < best_value:
                best, best_value = candidate, value
        if best is not initial:
            self.coefficients, self.loss = best, self.objective.expand_loss(best, "hessian")
        return best is not initial

    def _find_unconverged_parameter(self, step: Floats) -> str:
        """Return the name of the parameter with the largest predicted decrease under `step`."""
        decreases = self.objective.split(-step * self.expand_objective().gradient)
        return max(decreases, key=lambda name: abs(decreases[name].sum()))


def solve_cholesky(matrix: Floats, right_hand_side: Floats) -> Floats:
    """Solve a positive definite linear system, or raise `NotConverged` if `matrix` is singular."""
    try:
        return np.asarray(linalg.cho_solve(linalg.cho_factor(matrix), right_hand_side))
    except (linalg.LinAlgError, ValueError):
        raise NotConverged("some coefficients are not identifiable from the data") from None
