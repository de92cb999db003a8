"""The schema of an automatic fit, and the migration of the fits in formats 1 and 2."""

from typing import Any

import numpy as np

from gpflow_vish.automatic import families
from gpflow_vish.automatic.adopted import AdoptedModel
from gpflow_vish.automatic.calibration import Widths
from gpflow_vish.automatic.candidate import Candidate
from gpflow_vish.automatic.distinct import DistinctRows
from gpflow_vish.automatic.gaps import GapModel
from gpflow_vish.automatic.levels import Levels
from gpflow_vish.automatic.posterior import Posterior
from gpflow_vish.automatic.preparation import Transform
from gpflow_vish.automatic.result import Fitted, Memory, Result
from gpflow_vish.automatic.search.groups import Group
from gpflow_vish.automatic.search.noise import NoiseFit
from gpflow_vish.automatic.shape import ErrorShape
from gpflow_vish.automatic.stations import NewStations
from gpflow_vish.automatic.transform import InputScaler, TargetScaler
from gpflow_vish.automatic.transform.categories import Category
from gpflow_vish.automatic.transform.columns import Columns
from gpflow_vish.automatic.transform.contrasts import Contrasts
from gpflow_vish.automatic.transform.warps import Warps
from gpflow_vish.data import Batch
from gpflow_vish.data.schema import Schema
from gpflow_vish.feature_map import FeatureMap, Term
from gpflow_vish.models import Predictor, Sums
from gpflow_vish.models.kriging import Remainder
from gpflow_vish.models.neighbourhoods import Neighbourhoods
from gpflow_vish.models.noise import NoiseProfile
from gpflow_vish.persistence.kinds import Fields, Kind, kind, named
from gpflow_vish.projections import Sphere

_OF_CANDIDATE = "family groups harmonics nugget levels scale guide remainder num_neighbors"


def _describe_fitted(fitted: Fitted) -> Fields:
    """The scaled rows and their index are left out. They follow from the rows in the memory."""
    result = fitted.result
    fields: Fields = {name: getattr(result, name) for name in ("transform", "relevance", "memory")}
    fields["new_levels"] = result.levels
    if isinstance(result.posterior, AdoptedModel):
        return fields | {"adopted": result.posterior}
    candidate = result.posterior.candidate
    fields |= {name: getattr(result.posterior, name) for name in ("sums", "widths", "gaps")}
    fields |= {name: getattr(candidate, name) for name in _OF_CANDIDATE.split()}
    rates = candidate.neighbourhoods and candidate.neighbourhoods.rates
    return fields | {"sites": candidate.sites, "index_rates": rates}


def _build_fitted(fields: Fields) -> Fitted:
    transform, memory, posterior = fields["transform"], fields["memory"], fields.get("adopted")
    if posterior is None:
        sites, neighbourhoods = fields["sites"], None
        none = np.zeros((0, transform.inputs.width)), sites.values, np.zeros((0, 1))
        rows = DistinctRows.unmerged(Batch(*none))
        if fields["remainder"]:
            rows = transform(memory.rows)
            neighbourhoods = Neighbourhoods(rows.X, fields["index_rates"])
        parts = {name: fields[name] for name in _OF_CANDIDATE.split()}
        candidate = Candidate(rows=rows, sites=sites, neighbourhoods=neighbourhoods, **parts)
        posterior = Posterior.of(candidate, fields["sums"], fields["widths"], fields.get("gaps"))
    levels = fields.get("new_levels", _levels_of_codes(transform.inputs, posterior.groups))
    return Fitted(Result(transform, posterior, fields["relevance"], memory, levels))


def _levels_of_codes(inputs: InputScaler, groups: list[Group]) -> list[Levels]:
    """Up to format 3, a coded column's new level has the prior variance of that column's term."""
    variances = {group.columns[0]: np.array([group.variance]) for group in groups}
    codes = enumerate(inputs.codes.items(), inputs.num_columns)
    return [Levels(*code, True, variances[place]) for place, code in codes if place in variances]


FIT_KINDS = named(
    "vish.fit",
    Kind(Fitted, _describe_fitted, _build_fitted),
    kind(AdoptedModel, "model width log_rate_noise"),
    kind(Memory, "rows is_whole num_seen num_chosen_on num_added num_missed"),
    kind(DistinctRows, "X Y weights counts scatter"),
    kind(Transform, "inputs targets"),
    kind(
        InputScaler,
        "inputs location_width frame contrasts warps limits codes directions margin guide columns",
    ),
    kind(Contrasts, "centre spread weights"),
    kind(Warps, "gap centre width is_bent mean spread reach"),
    kind(Columns, "fills centre factors flags cycles times categories doubts jumps"),
    kind(Category, "column keys places effects variances"),
    kind(Schema, "kinds zones"),
    kind(ErrorShape, "errors knots by_mean"),
    kind(TargetScaler, "mean spread mean_weight"),
    kind(families.Gaussian),
    kind(families.StudentT),
    kind(families.Counts),
    kind(families.Labels, "num_classes"),
    kind(families.Sites, "values variances"),
    kind(Group, "columns weight indices log_spectrum costs is_linear"),
    kind(Predictor, "feature_map scales mean root"),
    kind(FeatureMap, "terms"),
    kind(Term, "sphere indices radial_power"),
    kind(Sphere, "columns inputs centre period"),
    kind(Remainder, "rates shape"),
    kind(NoiseFit, "groups profile"),
    kind(NoiseProfile, "log_factor limits"),
    kind(Widths, "constant prior_weight profile shape"),
    kind(GapModel, "remainder X Y noise usual stations"),
    kind(NewStations, "variance known nearness"),
    kind(Levels, "column levels is_whole variance"),
    kind(Sums, "gram cross squares amplitudes log_weights count"),
)


def migrate_estimator(state: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 hold a fit as a GPflow model and scalers, with a small table's rows."""
    learned = dict(state.get("learned", {}))
    if not isinstance(learned.get("fitted_"), dict):
        return state
    fit, memory = learned["fitted_"], None
    warps = Warps(**fit["inputs"]["warps"])
    saved = fit["inputs"].get("contrasts")  # Format 1 has none.
    contrasts = Contrasts(**saved) if saved else Contrasts.none(len(warps.centre))
    inputs = InputScaler(**fit["inputs"] | {"contrasts": contrasts, "warps": warps})
    targets = TargetScaler(*(fit["targets"][name] for name in TargetScaler._fields))
    if "rows_" in learned:
        rows = DistinctRows.unmerged(Batch(*learned.pop("rows_"))).merged()
        memory = Memory(rows, True, int(rows.counts.sum()), rows.num_rows)
    posterior = AdoptedModel(fit["model"], inputs.width, fit["log_rate_noise"])
    levels = _levels_of_codes(inputs, posterior.groups)
    learned["fitted_"] = Fitted(
        Result(Transform(inputs, targets), posterior, fit["relevance"], memory, levels)
    )
    return state | {"learned": learned}
