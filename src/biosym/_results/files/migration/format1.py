"""The records of format 1, which release 0.2.0 wrote. Those that format 2 has kept are not repeated."""

from numpy import ndarray

from biosym._results.files import schema
from biosym._results.files.schema import Ends, Named, Names, Record
from biosym._results.files.values import Label, Real, Tree


class Data(Record):
    X: ndarray
    y: ndarray
    columns: Names
    inputs: Names
    response: str
    rows: ndarray
    censoring: ndarray
    weights: ndarray | None = None
    notes: Names = ()
    group: str = ""
    groups: ndarray | None = None
    labels: tuple[Label, ...] = ()
    withheld: int = 0
    units: Named[str] = ()
    dimensionless_constants: bool = False
    origins: Named[tuple[str, str]] = ()


class Noise(Record):
    kind: str = "constant"
    means: ndarray | None = None
    floor: Real = 0.0
    correlation: Real = 0.0
    outliers: tuple[int, ...] = ()


class Likelihood(Record):
    data: Data
    noise: Noise


class Fit(Record):
    form: schema.Form
    table: ndarray
    loss: Real
    structure: Real = 0.0
    score: Real = 0.0
    shared: Names = ()
    naming: schema.Naming | None = None
    rounded: frozenset[str] = frozenset()


class Estimates(Record):
    parameters: Named[schema.Parameter]
    derived: Named[schema.Parameter]
    rmse: Real
    expression: Tree


class Spread(Record):
    covariances: ndarray
    links: ndarray
    variance: Real
    dof: int
    t_dof: Real


class Findings(Record):
    """Of one model that was saved without its data."""

    estimates: tuple[Estimates, ...]
    verdict: schema.Verdict
    notes: Names
    table: ndarray
    spread: Spread
    usual_variance: Real


class Model(Record):
    fit: Fit
    likelihood: Likelihood
    group: int | None = None
    weight: Real | None = None
    rank: int | None = None
    findings: Findings | None = None


class Ranking(Record):
    likelihood: Likelihood
    fits: tuple[Fit, ...]
    compared: tuple[tuple[Fit, Fit], ...]
    objection: str = ""


class Front(Record):
    ranking: Ranking
    settings: schema.Settings
    options: schema.Options
    candidates: tuple[schema.Candidate, ...]
    notes: Names
    verdict: schema.Verdict | None = None
    findings: tuple[Findings, ...] = ()


class Scatter(Record):
    """`weights` is 1/sd for each reading, and 0 for an outlier or a gap. `carry` is each state's correlation."""

    kind: str
    weights: ndarray
    carry: ndarray
    cost: Real = 0.0


class Study(Record):
    courses: schema.Courses
    noise: Scatter
    positive: ndarray
    pieces: tuple[int, ...]
    held: tuple[tuple[int, int, Real], ...] = ()
    settings: schema.Settings | None = None
    notes: Names = ()
    withheld: bool = False


class SystemFit(Record):
    """The rows of `limits` are each parameter's low, its high, its size, and 1 if it keeps its sign."""

    exprs: tuple[Tree, ...]
    values: Named[Real]
    covariance: ndarray
    limits: ndarray
    initial: ndarray
    restarts: ndarray
    loss: Real
    dof: int
    rmse: ndarray
    score: Real
    name: str | None = None
    meanings: Named[str] = ()
    intervals: Named[Ends] = ()


class System(Record):
    study: Study
    fits: tuple[SystemFit, ...]
    front: tuple[int, ...]
    rivals: tuple[int, ...]
    weights: tuple[Real, ...]
    verdict: schema.Verdict
    scales: tuple[Real, ...]
    stepped: tuple[bool, ...]
