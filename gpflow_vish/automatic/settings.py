"""The budgets and the heuristics of the automatic fit. An ablation changes only these."""

from dataclasses import dataclass

from gpflow_vish.checks import check_integer
from gpflow_vish.models import MAX_FEATURES
from gpflow_vish.projections import check_input_kind

MAX_INPUTS = 500
"""The most columns."""

MAX_AUTOMATIC_FEATURES = MAX_FEATURES // 3
"""The search weighs up to three times as many features as it keeps."""

MAX_NEIGHBORS = 256
"""Each row factorises its own neighbours, at a cost that is cubic in their number."""

MAX_EXACT_ROWS = 5000
"""If all rows are neighbours, they share one factorisation."""

MIN_NOISE = 1.1e-6
"""The least noise variance of a standardised target. GPflow's likelihood allows 1e-6."""


@dataclass(frozen=True)
class Settings:
    # What users choose.
    num_features: int | None = None
    num_neighbors: int | None = None
    inputs: str = "euclidean"
    progress: bool = True
    categories: tuple[int, ...] = ()  # Columns of X.
    times: tuple[int, ...] = ()  # In days.
    periods: tuple[tuple[int, float], ...] = ()  # A column, and after how much it repeats.
    n_jobs: int = -1

    # Rows. Each pair of limits is on the rows, and on the rows times their columns.
    sample: tuple[int, int] = (230_000, 10_000_000)  # For the transform, and for the coefficients.
    kept: tuple[int, int] = (5_000_000, 50_000_000)  # That serve as neighbours.
    held_out: int = 10_000  # At most; otherwise a seventh of the sample.
    variance_rows: int = 40_000  # Whose errors show how the variance changes.
    gap_rows: int = 300  # Of the exact GP that widens intervals far from the rows.
    few_rows: int = 3000  # So few that every update makes all the choices again.

    # Neighbours. Prediction takes more than the search, as many as a fixed cost allows.
    search_neighbors: int = 24
    min_neighbors: int = 32
    exact_rows: int = 1500  # Up to here, all rows cost no more than that many neighbours.
    early_share: float = 0.15  # More of them, from the start of the order.
    metric_rows: int = 4000  # Whose conditional densities tune the remainder.
    dof: float = 8.0  # Of those densities, so that single large errors do not rule.
    error_weight: float = 3.0  # Of the log squared error beside them.
    sweep_cost: int = 40_000  # Sites updated in one stage, beyond its first three sweeps.
    stretched_starts: int = 16  # Columns that each get a start of the metric in which they rule.
    start_cost: int = 400  # Those starts times the columns, at most.

    # Features.
    round_cost: float = 4e10  # Rows times squared features: half a second of BLAS on two cores.
    globe_features: int = 2500  # Without neighbours. M x M algebra then sets the time.
    min_gain: float = 0.003  # In nats for each row: what more features or steps must be worth.
    extra_rounds: int = 0  # At the full number of features, which only exchange some for better.
    max_separate_targets: int = 12  # One with a noise level of its own needs M x M matrices too.
    few_features: int = 100  # Chosen beside the remainder, before features alone have their turn.
    near_enough: float = 0.1  # The most nats by which those may trail and still get a second start.

    # Heuristics, each of which has a row in the ablation.
    warps: bool = True
    contrasts: bool = True
    lines: bool = True
    jumps: bool = True
    codes: bool = True
    directions: bool = True
    harmonics: bool = True
    local_scale: bool = True
    second_start: bool = True
    guide: bool = True
    plain_gps: bool = True
    local_scatter: bool = True
    width_profile: bool = True

    def __post_init__(self) -> None:
        check_input_kind(self.inputs)
        if self.num_features is not None:
            check_integer("num_features", self.num_features, 1, MAX_AUTOMATIC_FEATURES)
        if self.num_neighbors is not None:
            check_integer("num_neighbors", self.num_neighbors, 0, MAX_EXACT_ROWS)

    def sample_size(self, width: int) -> int:
        return min(self.sample[0], self.sample[1] // width)

    def kept_size(self, width: int) -> int:
        """How many rows a fit holds at once, if inputs and targets are `width` columns in all."""
        rows, values = self.sample if self.num_neighbors == 0 else self.kept
        return min(rows, values // width)

    def keeps(self, num_rows: int) -> bool:
        """Whether a Gaussian fit with no remainder keeps its rows, for updates to choose on."""
        return self.num_neighbors != 0 or num_rows <= self.few_rows

    def num_held_out(self, num_sampled: int) -> int:
        """A seventh of the rows, unless so few could judge nothing."""
        return min(num_sampled // 7, self.held_out) if num_sampled >= 100 else 0

    def features_for(self, num_rows: int, width: int, cost: float) -> int:
        """More features for more rows, until passes of this relative `cost` dominate the time."""
        affordable = max(1400 * (25_000 / num_rows) ** 0.2, 500)
        size = min(affordable, 9 * num_rows**0.5) / cost**0.5
        return self.num_features or int(max(min(max(size, 150), num_rows / 5), 20 + width))

    def check_neighbors(self, num_rows: int) -> None:
        if MAX_NEIGHBORS < (self.num_neighbors or 0) < num_rows:
            raise ValueError(
                f"num_neighbors must be at most {MAX_NEIGHBORS}, or else at least the number of "
                f"rows, {num_rows:,}. It is {self.num_neighbors}."
            )

    def within_asked(self, num_neighbors: int) -> int:
        return min(self.num_neighbors or num_neighbors, num_neighbors)

    def neighbors_for(self, num_rows: int, num_latents: int, is_continuous: bool) -> int:
        """All rows while their factorisations are cheap, then as many as the same cost allows."""
        if self.num_neighbors:
            return self.num_neighbors
        if num_latents * num_rows**3 <= self.exact_rows**3:
            return self.exact_rows
        affordable = is_continuous * int(0.75 * self.exact_rows / num_rows ** (1 / 3))
        return max(affordable, self.min_neighbors)
