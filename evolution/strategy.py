"""pycma's CMA-ES, with its own random stream and a state of plain arrays and numbers."""

import warnings
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "Could not import matplotlib")
    import cma

# The parts of pycma that a generation changes. pycma itself only offers pickle, which runs code when it loads.
_PARTS = ("", "sm", "adapt_sigma", "sigma_vec")
# BLAS's threads go on spinning after their work is done, on cores that the workers need by then.
_on_one_thread = ThreadpoolController().wrap(limits=1, user_api="blas")


class Strategy:
    def __init__(self, mean: np.ndarray, sigma: float, population: int, by_rank: bool = True) -> None:
        """Unless `by_rank`, candidates come in mirrored pairs, and the caller steers the mean and sigma."""
        # A seed of nan keeps pycma away from NumPy's global generator. Nothing asks it whether to stop.
        options = {"popsize": population, "seed": np.nan, "randn": self._normal, "verbose": -9}
        options |= {"AdaptSigma": cma.sigma_adaptation.CMAAdaptSigmaCSA if by_rank else False}
        # The rank-one update follows the path that the ranks would take. A mean that is steered elsewhere never walks
        # that path, so the ranks keep pointing one way, and the spread would grow along it without end.
        options |= {"CMA_rankone": float(by_rank)}
        self._rng, self._mirrors = np.random.default_rng(0), not by_rank
        self._cma = cma.CMAEvolutionStrategy(mean.astype(float), sigma, options)
        # pycma finishes setting itself up in its first generation, which a restored search never has.
        if by_rank:
            self._cma.adapt_sigma.initialize(self._cma)
        self._asked = self._cma.ask()

    def _normal(self, *shape: int) -> np.ndarray:
        draws = self._rng.standard_normal(shape)
        if self._mirrors:
            draws[1::2] = -draws[:-1:2]
        return draws

    def narrow(self, factor: float) -> None:
        self._cma.sigma *= factor

    @property
    def mean(self) -> np.ndarray:
        return np.array(self._cma.mean)

    @property
    def sigma(self) -> float:
        return float(np.mean(self._cma.stds))

    @_on_one_thread
    def ask(self, rng: np.random.Generator) -> np.ndarray:
        """[population, parameters]"""
        self._rng = rng
        self._asked = self._cma.ask()
        return np.array(self._asked)

    @_on_one_thread
    def tell(self, best_first: np.ndarray, weights: np.ndarray | None = None) -> None:
        """pycma gets the order of the candidates alone, so scores that tie can never look like a reason to stop.

        With `weights`, the mean moves by that much of each candidate's offset, and the order only shapes the spread.
        """
        mean = self.mean
        self._cma.tell(self._asked, np.argsort(best_first).tolist())
        if weights is not None:
            self._cma.mean = mean + weights @ (np.array(self._asked) - mean)

    def _part(self, name: str) -> Any:
        return getattr(self._cma, name) if name else self._cma

    def get_state(self) -> dict[str, Any]:
        def plain(part: Any) -> dict[str, Any]:
            fields = {key: np.array(value) for key, value in vars(part).items() if isinstance(value, np.ndarray)}
            numbers = {key: value for key, value in vars(part).items() if isinstance(value, int | float | np.number)}
            return fields | {key: np.asarray(value).item() for key, value in numbers.items()}

        return {name or "cma": plain(self._part(name)) for name in _PARTS}

    def set_state(self, state: dict[str, Any]) -> None:
        for name in _PARTS:
            for key, value in state[name or "cma"].items():
                vars(self._part(name))[key] = np.array(value) if isinstance(value, np.ndarray) else value
        self._cma.sm.B = np.asfortranarray(self._cma.sm.B)  # as pycma lays it out, so that sums round the same way
        if self._cma.countiter:  # pycma fits the worse half's weights to its rates in its first generation alone
            weights = self._cma.sp.weights
            rates = self._cma.sm.parameters(mueff=weights.mueff, lam=weights.lambda_)
            weights.finalize_negative_weights(self._cma.N, self._cma.opts["CMA_rankone"] * rates["c1"], rates["cmu"])
