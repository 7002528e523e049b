"""One options model for each analysis: its keywords, its flags and its study-file section."""

from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fairnorm.common.codebook import Codebook, Codes, Variable
from fairnorm.common.errors import listing
from fairnorm.common.schema import Names, Schema


class ScaleOptions(Schema):
    """How scores become the items of one scale.

    Attributes:
        model: The item response model.
        specific: Specific factors, each with the items that share more than ability.
        bins: "tails" cuts scores with over 15 values, more finely in the tails; "equal" is the
            published nine equal bins; "none" keeps every value.
        lower_is_better: Scores for which less is better, such as times.
    """

    model: Literal["graded"] = "graded"
    specific: dict[str, Names] = {}
    bins: Literal["tails", "equal", "none"] = "tails"
    lower_is_better: Names = []

    @model_validator(mode="after")
    def _disjoint(self) -> Self:
        uses = Counter(item for items in self.specific.values() for item in items)
        if twice := [item for item, count in uses.items() if count > 1]:
            raise ValueError(f"'specific' lists {listing(twice)} twice. Give each item one factor.")
        for factor, items in self.specific.items():
            if len(items) < 2:
                raise ValueError(f"the specific factor '{factor}' needs at least two items.")
            if factor == "theta":
                raise ValueError("'theta' is the general factor. Rename the specific one.")
        return self


class IrtOptions(ScaleOptions):
    """Options of `irt`.

    Attributes:
        group: A column of groups; each after the first has its own mean and variance.
        group_specific: Items with parameters of their own in each group.
    """

    group: str | None = None
    group_specific: Names = []


class BiasOptions(ScaleOptions):
    """When an item counts as biased.

    Attributes:
        anchors: Items known to be free of bias. They are never adjusted.
        purify: Test again on the adjusted score until the flags settle.
        alpha: The significance level, after Holm's correction within each covariate.
        min_effect: The smallest difference in expected score that counts, in item SDs.
        min_group: The smallest effective size of a group for which items are adjusted.
    """

    anchors: Names = []
    purify: bool = True
    alpha: float = Field(0.05, gt=0, lt=1)
    min_effect: float = Field(0.25, ge=0)
    min_group: float = Field(100, ge=0)


class DifOptions(BiasOptions):
    """Options of `dif`.

    Attributes:
        by: The categorical covariates to test, in order.
        method: The test for bias.
    """

    by: Names = Field(min_length=1)
    method: Literal["logistic"] = "logistic"


class AbilityOptions(BiasOptions):
    """Options of `ability`.

    Attributes:
        dif_by: The categorical covariates whose item bias is removed, in order.
    """

    dif_by: Names = []


Terms = Annotated[list[str], BeforeValidator(lambda v: [f"~{v}"] if isinstance(v, str) else v)]
"""Column names, or one formula; a string is always a formula, and "~" marks it as such."""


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
    """

    data: str
    sheet: str | None = None
    title: str | None = None
    tests: dict[str, Variable] = Field(min_length=1)
    ability: AbilityOptions | None = None
    norms: NormsOptions | None = None
    irt: IrtOptions | None = None
    dif: DifOptions | None = None

    @model_validator(mode="before")
    @classmethod
    def _listed_tests(cls, values: dict[str, object]) -> dict[str, object]:
        tests = values.get("tests")
        return (
            values | {"tests": {str(t): {} for t in tests}} if isinstance(tests, list) else values
        )

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if self.ability is None and self.norms is None:
            raise ValueError("there is nothing to score. Add an [ability] or a [norms] section.")
        return self
