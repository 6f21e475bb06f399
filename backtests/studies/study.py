"""What all the studies share: one way to take options, load data and report."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, get_args, get_type_hints

from pydantic import Field

from backtests.studies.result import Findings, StudyRecord
from backtests.studies.source import StudyInput
from feeds.errors import InputError
from feeds.settings import DataOptions, Parameters
from strategies.core.plugins.parameters import plain, with_fields

SIGNIFICANT = 0.05


class StudyOptions(Parameters):
    seed: int = Field(0, ge=0, lt=2**32, description="seed for shuffles, folds and networks")


@dataclass(frozen=True)
class Study:
    """Call it with the data, and with its parameters and loading options as keywords."""

    name: str
    defaults: StudyOptions
    analyse: Callable[[StudyInput, Any], Findings]
    takes_labels: bool

    def choices(self, parameter: str) -> list[str]:
        """The words that a parameter takes, if it takes one of a few."""
        kinds = get_args(type(self.defaults).model_fields[parameter].annotation)
        return [kind for kind in kinds if isinstance(kind, str)]

    def __call__(
        self,
        data: Any = None,
        *,
        labels: Any = None,
        params: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> StudyRecord:
        names = DataOptions.model_fields.keys() - {"extra", "members", "labels"}
        names -= type(self.defaults).model_fields.keys()  # round-prices has a timezone of its own
        loading = DataOptions.checked({name: options.pop(name) for name in names & options.keys()})
        allow_suspects = options.pop("allow_suspects", False)
        chosen = with_fields(self.defaults, {**options, **(params or {})}, self.name)
        if labels is not None and not self.takes_labels:
            raise InputError(f"{self.name} has no use for labels. Leave --labels out.")
        source = StudyInput(self.name, data, labels, loading, allow_suspects)
        findings = self.analyse(source, chosen)
        return StudyRecord(
            study=self.name,
            params=plain(chosen),
            seed=chosen.seed,
            data=source.record(),
            found=bool(findings.found),
            headline=findings.headline,
            summary=findings.summary,
            measures=findings.measures,
            files={table.name: f"{table.name}.csv" for table in findings.tables},
            findings=findings,
        )


def study(takes_labels: bool = False) -> Callable[[Callable[[StudyInput, Any], Findings]], Study]:
    """Make a study of a function. The type of its `options` argument declares the parameters."""

    def declare(analyse: Callable[[StudyInput, Any], Findings]) -> Study:
        defaults = get_type_hints(analyse)["options"]()
        return Study(analyse.__name__.replace("_", "-"), defaults, analyse, takes_labels)

    return declare
