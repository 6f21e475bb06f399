"""A discovery as a document."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from backtests.core.document import (
    Banner,
    Block,
    Cell,
    Document,
    Fact,
    Facts,
    Group,
    Notes,
    Paragraph,
    Picture,
    Section,
)
from backtests.core.text import counted, gain, number, p_value, percent, subject, whole
from backtests.report import figures, run
from backtests.report.tables import figure_cell, shown, table_of
from backtests.search.discovery.records import DiscoveryRecord, MinedRule

_SHOWN = 3


def discovery_document(found: DiscoveryRecord) -> Document:
    data, window, later = found.data, found.window, found.rules[0].holdout.window
    deep = f"; three on {found.deep_features} of them" * (0 < found.deep_features < found.features)
    facts = [
        Fact("Prices", f"{data.source}, {data.first} to {data.last}"),
        Fact(
            "Searched",
            f"{window.start} to {window.end}, with up to "
            f"{counted(found.params['depth'], 'condition')} "
            f"on {found.features} features{deep}; and again on {len(found.mirror_leads)} mirrored "
            "markets",
        ),
        Fact("Holdout", f"{later.start} to {later.end}, traded once and never used to choose"),
        run.terms(found.costs)[0],
    ]
    notes, best = [*data.notes, *found.notes], found.rules[: max(found.survivors, _SHOWN)]
    return Document(
        f"Rules in {subject(data.tickers)}",
        verdict=Banner(found.verdict, found.verdict_text),
        evidence=[
            Paragraph(_heading(found), "heading"),
            *(Facts(_rule_facts(number, rule)) for number, rule in enumerate(best, 1)),
            Facts(facts),
            Notes(notes),
        ],
        page=lambda: list(_page(found, facts, notes)),
    )


def _heading(found: DiscoveryRecord) -> str:
    return "The best rules" if found.survivors else "The best impostors: do not trade these"


def _verdict(rule: MinedRule) -> str:
    return (rule.verdict + f" ({', '.join(rule.doubts)})" * bool(rule.doubts)).replace("_", " ")


def _rule_facts(place: int, rule: MinedRule) -> list[Fact]:
    held, random = rule.holdout, rule.holdout.random_purchase
    return [
        Fact(f"Rule {place}", rule.text),
        Fact(
            "  Search",
            f"p = {rule.p_adjusted:.2g}, {_verdict(rule)}; "
            f"{percent(rule.mean_gain, True, 2)} a trade beyond the market, in "
            f"{counted(rule.trades, 'trade')}",
        ),
        Fact(
            "  Holdout",
            f"{gain(held.metrics.total_return)} in {counted(held.metrics.trades, 'trade')}; "
            f"buy-and-hold {gain(held.buy_and_hold.total_return)}; random purchase "
            f"{gain(random.median_return)}",
        ),
        Fact("  File", rule.file),
    ]


def _page(found: DiscoveryRecord, facts: list[Fact], notes: list[str]) -> Iterator[Block]:
    def later(figure: Any, form: Any) -> Any:
        return lambda rule: figure_cell(figure(rule.holdout), form)

    columns = {
        "Rule": lambda rule: Cell(rule.text, strong=rule.verdict == "edge"),
        "Verdict": lambda rule: Cell(_verdict(rule)),
        "Adjusted p": shown("p_adjusted", p_value),
        "t": shown("score", partial(number, digits=1)),
        "Trades": shown("trades", whole),
        "Gain a trade": shown("mean_gain", partial(percent, signed=True, digits=2)),
        "Holdout": later(lambda held: held.metrics.total_return, gain),
        "Buy and hold": later(lambda held: held.buy_and_hold.total_return, gain),
        "Random purchase": later(lambda held: held.random_purchase.median_return, gain),
        "File": lambda rule: Cell(rule.file.removeprefix("rules/"), path=rule.file),
    }
    lead = (
        "The adjusted p is how often the best rule on a market with nothing to find did as well; a "
        "rule survives at 0.05 or less. Gains in the search are after costs and beyond the "
        "market's. The three returns after them are of the holdout."
    )
    yield Section(
        "rules", _heading(found), [table_of(found.rules, columns), Notes(notes)], lead, "Rules"
    )
    lead = (
        "The whole search was repeated on mirrored markets, whose bars are flipped up or down at "
        "random. Some rule always looks good there."
    )
    yield Section(
        "luck", "Against luck", [Group([_leads(found), Facts(facts)], "columns")], lead, "Luck"
    )
    first = found.rules[0].file
    blocks = [
        Paragraph(text, "command") for text in (found.sources[first], found.run_command) if text
    ]
    lead = (
        "Each rule is a plugin for `run`, `sweep` and `next`. It trades only after the searched "
        "bars."
    )
    yield Section("file", first, blocks, lead, "File")
    yield Section("again", "Repeat the search", [run.command(found.origin)], "", "Repeat")


def _leads(found: DiscoveryRecord) -> Picture:
    best = max(rule.lead for rule in found.rules)
    with figures.style({}):
        figure = figures.new_figure(6.0, 3.2)
        axes = figure.subplots()
        edges = np.histogram_bin_edges([*found.mirror_leads, best], 24).tolist()
        axes.hist(
            found.mirror_leads,
            edges,
            color=figures.RANDOM,
            rwidth=0.9,
            label="Each mirror's best rule",
        )
        axes.axvline(best, color=figures.STRATEGY, linewidth=2.5, label="The best real rule")
        axes.set(xlabel="Lead in t over the usual best", ylabel="Mirrored markets")
        axes.locator_params("y", integer=True)
        figure.legend(loc="outside upper left", ncols=2)
        caption = "A real rule must stand to the right of 95% of the mirrors' best."
        return Picture(figures.image(figure, caption), caption)
