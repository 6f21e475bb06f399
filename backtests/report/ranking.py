"""A ranking's diagnostics: a few lines for the terminal, and a section for the page."""

from collections.abc import Iterator
from functools import partial

from backtests.core.document import Block, Cell, Fact, Facts, Group, Paragraph, Picture, Section
from backtests.core.records import RankCorrelation, RankingRecord, RunRecord
from backtests.core.text import counted, number, percent, whole
from backtests.report import figures
from backtests.report.tables import figure_cell, shown, table_of
from signals.ranking_model import in_words

_IC = "{:+z.3f}".format
_FEW, _MOST_YEARS, _MOST_FEATURES = 3, 12, 15
_move = partial(percent, signed=True, digits=2)


def ranking_facts(record: RunRecord) -> list[Fact]:
    if (found := record.ranking) is None:
        return []
    years = [one for one in found.by_year if one.ic is not None]
    by_year = _listed(years[-_MOST_YEARS:])
    if len(years) > _MOST_YEARS:
        by_year = (
            f"above 0 in {sum(one['ic'] > 0 for one in years)} of {len(years)}; lately {by_year}"
        )
    groups = sorted(
        found.by_group, key=lambda one: -abs(one.long - one.short - one.ranked * _net(found))
    )
    texts = {
        "IC by year": by_year,
        "IC by horizon": _listed(found.by_horizon, "-bar"),
        "Fifths": ", ".join(map(_move, found.quantile_returns))
        + " from fill to fill, lowest scores first" * bool(found.quantile_returns),
        "Groups": "; ".join(
            f"{one.group} {percent(one.long - one.short, digits=0)} of the account "
            f"({percent(one.ranked, digits=0)} of the tickers)"
            for one in groups[:_FEW]
        ),
        "Features": ", ".join(
            f"{in_words(name)} {_IC(ic)}" for name, ic in list(found.added_ic.items())[:_FEW] if ic
        )
        + " (the IC that each added on later dates)" * any(found.added_ic.values()),
    }
    return [*_headline(found), *(Fact(label, text) for label, text in texts.items() if text)]


def _net(found: RankingRecord) -> float:
    return sum(one.long - one.short for one in found.by_group)


def _listed(means: list[RankCorrelation], unit: str = "") -> str:
    return ", ".join(
        f"{one.label}{unit} {_with_t(one.ic, one.t)}" for one in means if one.ic is not None
    )


def _with_t(ic: float, t: float | None) -> str:
    return _IC(ic) + ("" if t is None else f" (t {t:z.1f})")


def _headline(found: RankingRecord) -> list[Fact]:
    if found.ic is None:
        return []
    meaning = "From -1 to 1. With many tickers, 0.03 is good. Its t allows for no search."
    text = (
        f"{_with_t(found.ic, found.ic_t)}: how scores and later returns ranked alike, on "
        f"{counted(found.dates, 'date')}"
    )
    turnover = f"each choice replaced {percent(found.turnover, digits=0)} of the holdings"
    return [Fact("IC", text, meaning), Fact("Turnover", turnover)]


def ranking_section(record: RunRecord) -> Iterator[Block]:
    if (found := record.ranking) is None or found.ic is None:
        return

    def titled(heading: str, *blocks: Block) -> Group:
        return Group([Paragraph(heading, "heading"), *blocks])

    figure = {
        "Dates": shown("dates", whole),
        "IC": shown("ic", _IC),
        "t": shown("t", partial(number, digits=1)),
    }
    years = table_of(found.by_year, {"Year": shown("label")} | figure, page_size=15)
    horizons = table_of(found.by_horizon, {"Bars after the fill": shown("label")} | figure)
    left = [Facts(_headline(found)), titled("By horizon", horizons), titled("By year", years)]
    right: list[Block] = [found.quantile_returns and _fifths(found)]
    if found.by_group:
        parts = {"Long": "long", "Short": "short", "Of the tickers": "ranked"}
        columns = {"Group": shown("group")} | {
            name: shown(field, percent) for name, field in parts.items()
        }
        right.append(
            titled(
                "Exposure by group", table_of(found.by_group, columns, sortable=True, page_size=15)
            )
        )
    if found.added_ic:
        added = {
            "Feature": lambda pair: Cell(in_words(pair[0])),
            "IC added": lambda pair: figure_cell(pair[1], "{:+z.4f}".format),
        }
        caption = (
            "The IC that is lost, on the dates after each fit, when a feature is dealt out to the "
            "wrong tickers."
        )
        table = table_of(
            found.added_ic.items(), added, caption=caption, sortable=True, page_size=_MOST_FEATURES
        )
        right.append(titled("What each feature added", table))
    lead = (
        "The information coefficient (IC) is the rank correlation between the scores that were "
        "traded and the returns from their fill to the next, over all tickers and before costs."
    )
    yield Section(
        "ranking", "The ranking", [Group([Group(left), Group(right)], "columns")], lead, "Ranking"
    )


def _fifths(found: RankingRecord) -> Picture:
    with figures.style({}):
        figure = figures.new_figure(5.5, 2.8)
        axes, names = figure.subplots(), ["Lowest", "2", "3", "4", "Highest"]
        bars = axes.bar(
            names, [one or 0.0 for one in found.quantile_returns], color=figures.COLOURS[0]
        )
        axes.bar_label(bars, list(map(_move, found.quantile_returns)), padding=2)
        axes.yaxis.set_major_formatter(lambda value, _: percent(value, digits=2))
        axes.margins(y=0.15)
        caption = "The mean return from fill to fill of each fifth of the tickers, by score."
        return Picture(figures.image(figure, caption), caption)
