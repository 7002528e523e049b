"""One options model for each analysis: its keywords, its flags and its study-file section."""

from collections import Counter
from itertools import permutations
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, SkipValidation, model_validator

from fairnorm.common.codebook import Codebook, Codes, Variable
from fairnorm.common.errors import listing
from fairnorm.common.schema import Names, Schema

Terms = Annotated[list[str], BeforeValidator(lambda v: [f"~{v}"] if isinstance(v, str) else v)]
"""Column names, or one formula; a string is always a formula, and "~" marks it as such."""
Sets = Annotated[
    list[list[str]],
    BeforeValidator(lambda v: [v] if isinstance(v, list) and v and isinstance(v[0], str) else v),
]
"""Sets of items; a plain list is one set."""
_METRICS = {"z": (0, 1), "t": (50, 10), "iq": (100, 15)}
Metric = Annotated[
    tuple[float, Annotated[float, Field(gt=0)]],
    BeforeValidator(lambda v: _METRICS.get(v.lower(), v) if isinstance(v, str) else v),
]


class ScoreOptions(Schema):
    """Options of `score`.

    Attributes:
        method: The estimator of ability.
        metric: The mean and SD to report ability with, such as 100 and 15.
    """

    method: Literal["eap", "map", "ml", "wle"] = "eap"
    metric: Metric | None = None


class DrawOptions(Schema):
    """Options of `plausible_values`.

    Attributes:
        draws: How many values each person gets.
        seed: The seed of the draws.
        metric: The mean and SD to report ability with.
    """

    draws: int = Field(20, ge=1, le=1000)
    seed: int = Field(0, ge=0)
    metric: Metric | None = None


class ScaleOptions(Schema):
    """How scores become the items of one scale.

    Attributes:
        model: Graded, two-parameter logistic, generalized partial credit or partial credit.
        link: The link of a graded or two-parameter model.
        specific: Specific factors, each with the items that share more than ability.
        testlet: Make the slopes on a specific factor proportional to those on ability.
        bins: "tails" cuts scores with over 15 values, more finely in the tails; "equal" is the
            published nine equal bins; "none" keeps every value.
        lower_is_better: Scores for which less is better, such as times.
        errors: "auto" takes a sandwich for weights or clusters, and else the observed information.
    """

    model: Literal["graded", "2pl", "gpcm", "pcm"] = "graded"
    link: Literal["logit", "probit"] = "logit"
    specific: dict[str, Names] | None = None
    testlet: bool = False
    bins: Literal["tails", "equal", "none"] = "tails"
    lower_is_better: Names = []
    errors: Literal["auto", "observed", "sandwich"] = "auto"

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.link == "probit" and self.model in ("gpcm", "pcm"):
            raise ValueError("a partial credit model has no probit form. Drop 'link'.")
        specific = self.specific or {}
        uses = Counter(item for items in specific.values() for item in items)
        if twice := [item for item, count in uses.items() if count > 1]:
            raise ValueError(f"'specific' lists {listing(twice)} twice. Give each item one factor.")
        for factor, items in specific.items():
            if len(items) < 2:
                raise ValueError(f"the specific factor '{factor}' needs at least two items.")
            if factor in ("theta", ""):
                raise ValueError(f"a specific factor cannot be called '{factor}'. Rename it.")
        return self


class IrtOptions(ScaleOptions):
    """Options of `irt`.

    Attributes:
        group: A column of groups; each after the first has its own mean and variance.
        group_specific: Items with parameters of their own in each group.
        covariates: Columns, or a formula, that ability is regressed on.
        factors: Two correlated factors, each with its items.
        fixed: An item bank that stays as it is: a table, a model, or a file of either.
        equal_slopes: Sets of items that share one slope.
        equal_thresholds: Sets of items that share their thresholds.
    """

    group: str | None = None
    group_specific: Names = []
    covariates: Terms = []
    factors: dict[str, Names] = {}
    fixed: Annotated[str | None, SkipValidation] = None
    equal_slopes: Sets = []
    equal_thresholds: Sets = []

    @model_validator(mode="after")
    def _combinable(self) -> Self:
        if self.group_specific and not self.group:
            raise ValueError("'group_specific' needs a 'group'. Name the column of groups.")
        if self.factors:
            own = [set(a) - set(b) for a, b in permutations(self.factors.values(), 2)]
            if (
                len(self.factors) != 2
                or min(map(len, own)) < 2
                or {"theta", ""} & set(self.factors)
            ):
                raise ValueError(
                    "'factors' takes two named factors, each with two items of its own."
                )
            others = self.specific, self.testlet, self.group, self.covariates, self.model == "pcm"
            if any(others) or self.fixed is not None:
                raise ValueError(
                    "'factors' does not go with specific factors, groups, covariates, a bank or "
                    "the partial credit model. Drop one of the two."
                )
        return self


LORDIF_RULES = ("chisq", "r2", "beta")
_CUTOFFS = {"crane": 0.07, "beta": 0.1, "r2": 0.02}


class BiasOptions(ScaleOptions):
    """When an item counts as biased.

    Attributes:
        method: Ordinal logistic regression, or likelihood ratios of multi-group models.
        rule: For "logistic": "default", the paper's ("crane"), or one of lordif's three.
        anchors: Items known to be free of bias. They are never adjusted.
        purify: Test again on the adjusted score until the flags settle.
        search: How "lrt" purifies: freeing one item at a time, or against anchors chosen by rank.
        sequence: Test each covariate on scores adjusted for the earlier ones, and not alone.
            True, except under lordif's rules.
        alpha: The significance level: 0.05, or 0.01 under lordif's rules.
        min_effect: The smallest difference in expected score that counts, in item SDs.
        cutoff: The change that a rule flags: 0.07 for "crane", 0.1 for "beta", 0.02 for "r2".
        min_group: The smallest effective size of a group to adjust for: 100, or 20 under a
            published rule.
        monte_carlo: Take a published rule's thresholds from this many samples without bias.
        seed: The seed of those samples.
    """

    method: Literal["logistic", "lrt"] = "logistic"
    rule: Literal["default", "crane", "chisq", "r2", "beta"] = "default"
    anchors: Names = []
    purify: bool = True
    search: Literal["stepwise", "rank"] = "stepwise"
    sequence: bool | None = None
    alpha: float | None = Field(None, gt=0, lt=1)
    min_effect: float = Field(0.25, ge=0)
    cutoff: float | None = Field(None, gt=0, lt=1)
    min_group: float | None = Field(None, ge=0)
    monte_carlo: int = Field(0, ge=0, le=10_000)
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _applicable(self) -> Self:
        if self.method == "lrt" and self.rule != "default":
            raise ValueError("the published rules belong to method 'logistic'. Drop 'rule'.")
        if self.monte_carlo and self.rule == "default":
            raise ValueError(
                "'monte_carlo' sets the thresholds of a published rule. Name the 'rule'."
            )
        if self.cutoff and self.rule not in _CUTOFFS:
            raise ValueError(
                f"the rule '{self.rule}' has no 'cutoff'. Use 'alpha' or 'min_effect'."
            )
        if 0 < self.monte_carlo * self.level < 1:
            raise ValueError(
                f"'monte_carlo' needs at least {1 / self.level:.0f} samples at this alpha."
            )
        return self

    @property
    def level(self) -> float:
        """`alpha`, or the rule's own."""
        return self.alpha or (0.01 if self.rule in LORDIF_RULES else 0.05)

    @property
    def change(self) -> float:
        """`cutoff`, or the rule's own."""
        return self.cutoff or _CUTOFFS.get(self.rule, 0)

    @property
    def smallest_group(self) -> float:
        """`min_group`, or the rule's own."""
        return (100 if self.rule == "default" else 20) if self.min_group is None else self.min_group

    @property
    def in_sequence(self) -> bool:
        """`sequence`, or the rule's own."""
        return self.rule not in LORDIF_RULES if self.sequence is None else self.sequence


class DifOptions(BiasOptions):
    """Options of `dif`.

    Attributes:
        by: The covariates to test, in order.
    """

    by: Names = Field(min_length=1)


class AbilityOptions(BiasOptions):
    """Options of `ability`.

    Attributes:
        dif_by: The covariates whose item bias is removed, in order.
    """

    dif_by: Names = []


class CompositeOptions(AbilityOptions):
    """Options of `composite`.

    Attributes:
        adjust_for: The demographics of the adjusted T score, and the default of `dif_by`.
        age: The column of age, for one more T score that is adjusted for it too.
        standardize: Give the mean of the z scores an SD of 1 again.
    """

    adjust_for: Names = []
    age: str | None = None
    standardize: bool = True


class ValidityOptions(Schema):
    """Options of `validity`.

    Attributes:
        criteria: The external measures, such as brain volumes.
        covariates: The demographics of model A, as columns or a formula.
        age: The column of age; the models are then fitted both without it and with it.
        replicates: The bootstrap samples that compare the scores.
        seed: The seed of those samples.
    """

    criteria: Names = Field(min_length=1)
    covariates: Terms = []
    age: str | None = None
    replicates: int = Field(2000, ge=100, le=100_000)
    seed: int = Field(0, ge=0)


class NormsOptions(Schema):
    """Options of `norms`.

    Attributes:
        covariates: A list of columns, from which the default method chooses curves and
            interactions, or a formula that fixes them.
        method: "probit" is the default, "regression" gives z scores, and "quantile" fits 99
            quantile regressions.
        spread: Columns or a formula for the spread of the default method; "1" keeps it constant.
        healthy: The norm sample: for each column, the codes or labels to keep.
        lower_is_better: Scores for which less is better, such as times.
        ties: "half" counts half of the people who tie; "strict" counts none, as published.
        extrapolate: Give percentiles to people whose covariates lie outside the norm sample's.
    """

    covariates: Terms = []
    method: Literal["probit", "regression", "quantile"] = "probit"
    spread: Terms | None = None
    healthy: dict[str, Codes] = {}
    lower_is_better: Names = []
    ties: Literal["half", "strict"] = "half"
    extrapolate: bool = False

    @model_validator(mode="after")
    def _applicable(self) -> Self:
        if self.spread is not None and self.method != "probit":
            raise ValueError(f"the {self.method} method has no model of spread. Drop 'spread'.")
        return self


class Study(Codebook):
    """A study file: the data, its codebook, and a section for each analysis.

    Attributes:
        data: The data file, relative to the study file.
        sheet: The sheet to read, in a workbook with several.
        title: The heading of the report.
        tests: The tests, each with its meaning.
        ability: Asks for one ability score from all the tests.
        norms: Asks for norms of each test, and of ability.
        irt: Adds an item response model of the tests to the report.
        dif: Adds an analysis of item bias to the report.
        composite: Asks for the four composite scores, in place of ability.
        validity: Adds the validity of ability, or of the composites, to the report.
    """

    data: str
    sheet: str | None = None
    title: str | None = None
    tests: dict[str, Variable] = Field(min_length=1)
    ability: AbilityOptions | None = None
    norms: NormsOptions | None = None
    irt: IrtOptions | None = None
    dif: DifOptions | None = None
    composite: CompositeOptions | None = None
    validity: ValidityOptions | None = None

    @model_validator(mode="before")
    @classmethod
    def _listed_tests(cls, values: dict[str, object]) -> dict[str, object]:
        tests = values.get("tests")
        return (
            values | {"tests": {str(t): {} for t in tests}} if isinstance(tests, list) else values
        )

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not (self.ability or self.norms or self.composite):
            raise ValueError("there is nothing to score. Add [ability], [norms] or [composite].")
        if self.ability and self.composite:
            raise ValueError("[composite] has an ability score of its own. Drop [ability].")
        if self.validity and not (self.ability or self.composite):
            raise ValueError("[validity] has no score to judge. Add [ability] or [composite].")
        return self
