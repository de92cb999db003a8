"""The choice of features, and of whether there is a remainder. Held-out rows are the judge."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpflow_vish.automatic import starts, steps
from gpflow_vish.automatic.candidate import Candidate
from gpflow_vish.automatic.judge import Judge, Judged
from gpflow_vish.automatic.metric import Metric
from gpflow_vish.automatic.search.groups import Layout
from gpflow_vish.automatic.search.growth import Growth, schedule
from gpflow_vish.automatic.search.spectrum import Fit
from gpflow_vish.automatic.settings import Settings
from gpflow_vish.progress import progress_bar


@dataclass(frozen=True)
class Chooser:
    judge: Judge
    layout: Layout
    metric: Metric

    @property
    def settings(self) -> Settings:
        return self.metric.settings

    def choose(self, linear: Candidate, num_features: int) -> Candidate:
        """
        The best of three models, from one that has only linear features and no remainder.

        In the first the remainder leads, and a few features are chosen beside it. The second has
        features alone, and grows while it may yet come near the first. If it does, the third adds a
        new remainder to it. If not, the first grows on.
        """
        settings, plain = self.settings, self.judge(linear)
        sizes = schedule(num_features, 3 if linear.family.is_gaussian else 6)
        # Several targets' noise levels lag a round behind the features, and need one to catch up.
        lags = linear.family.is_gaussian and linear.rows.Y.shape[1] > 1
        sizes += sizes[-1:] * (settings.extra_rounds + lags)
        if settings.num_neighbors == 0:
            plain = self._grown(self._growth(linear), plain, sizes)
            return _unless_worse(self._scaled(plain), plain).candidate

        few, growth = (
            [size for size in sizes if size <= settings.few_features],
            self._growth(linear),
        )
        best = self._grown(growth, self.judge(starts.with_remainder(linear, self.metric)), few)
        plain = self._grown(self._growth(linear), plain, sizes, rival=best)
        if best.gain_over(plain).mean > settings.near_enough:
            wants_more = len(best.candidate.harmonics.mean) > 0.8 * max(few, default=0)
            return self._grown(growth, best, sizes[len(few) :] * wants_more).candidate

        scaled = self._scaled(plain)
        if settings.second_start and len(plain.candidate.groups) > 1:
            led = self.judge(starts.led_by_harmonics(scaled.candidate, best.candidate, self.metric))
            best = led if led.gain_over(best).mean > 0 else best
        plain = _unless_worse(scaled, plain)
        gain = best.gain_over(plain)
        is_needless = gain.mean + 2 * gain.error < 2 * settings.min_gain
        is_wanted = settings.num_neighbors or linear.has_repeats
        return plain.candidate if is_needless and not is_wanted else best.candidate

    def _growth(self, linear: Candidate) -> Growth:
        # Labels that are already on the right side have flat sites, which understate every gain.
        return Growth(linear.rows.X, self.layout, 1.1 if linear.family.is_continuous else 0.4)

    def _scaled(self, plain: Judged) -> Judged:
        return self.judge(starts.with_scale(plain.candidate, self.layout, self.settings))

    def _grown(
        self, growth: Growth, start: Judged, sizes: Sequence[int], rival: Judged | None = None
    ) -> Judged:
        """Rounds with room for ever more features, while they are worth it."""
        settings, history, best = self.settings, [start], start
        has_remainder = start.candidate.remainder is not None
        with progress_bar("Choosing features", len(sizes), "rounds", settings.progress) as bar:
            for number, size in enumerate(sizes, 1):
                latest = self.judge(self._round(growth, history[-1].candidate, size))
                history.append(latest)
                bar.update()
                # A line and a remainder is the simplest model, and the most cautious in gaps.
                is_simplest = has_remainder and len(best.candidate.groups) == 1
                # Otherwise more features win a near tie, unless they are many and fit mere labels.
                wins_ties = start.candidate.family.is_continuous or size <= settings.few_features
                gain, margin = latest.gain_over(best), 1 if is_simplest else -0.5 * wins_ties
                best = latest if gain.mean > margin * gain.error else best

                # Without a remainder, the features are all there is, and get the benefit of doubt.
                pace = latest.gain_over(history[max(number - 2, 0)])
                has_stalled = pace.mean + pace.error * (not has_remainder) < settings.min_gain
                hope = (pace.mean + pace.error) / min(number, 2) * (len(sizes) - number)
                is_hopeless = rival and rival.gain_over(best).mean - hope > settings.near_enough
                is_cheap = number == 1 or not (has_remainder or size > settings.few_features)
                if is_hopeless or (has_stalled and not is_cheap):
                    break
        return best

    def _round(self, growth: Growth, candidate: Candidate, size: int) -> Candidate:
        rows = steps.search_rows(candidate, size, self.settings)
        last = Fit(candidate.groups, 1.0, candidate.harmonics, candidate.levels)
        fit = growth.round(candidate.regressions(rows), last, size, steps.noise_limits(candidate))
        candidate = candidate.times(fit.noise).but(groups=fit.groups, harmonics=fit.predictor)
        # The next round, which is a little larger, reads only these rows' sites.
        candidate = steps.with_new_sites(steps.with_levels(candidate, self.settings), 2 * len(rows))
        return self.metric.tuned(candidate, steps=2)


def _unless_worse(preferred: Judged, other: Judged) -> Judged:
    gain = preferred.gain_over(other)
    return preferred if gain.mean >= -gain.error else other
