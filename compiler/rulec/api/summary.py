"""Rules, and how they do, as text."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest

from rulec.analysis.monotonicity import positive_position
from rulec.base.text import amount_text, columns_text, figure_text, loss_text
from rulec.evaluation.assessment import Assessment
from rulec.evaluation.metrics import ClassQuality, Quality
from rulec.language.printer import rule_text
from rulec_runtime.formulas import formula_text
from rulec_runtime.ir import Feature, Kind, Label, Program, Rule, Target, Vote, has_probabilities
from rulec_runtime.notebook import card_caption, card_rows, rate_text
from rulec_runtime.text import counted, name_text, plain_text, share_text, value_text, without_empty_columns

_RULES_SHOWN = 100
_CLASSES_SHOWN = 6
_NAMES_SHOWN = 40
_FAR_BELOW = 0.03
_USUAL_WIDTH = 100  # where the output is no terminal
_NAME_WIDTH, _NARROWEST_BAND = 20, 24
_BAND_LINES = 6

Line = tuple[str, list[str]]


def rules_text(program: Program) -> str:
    lines = [f"let {name_text(let.name)} = {formula_text(let.formula)}" for let in program.needed_lets]
    if program.card:
        lines += [card_caption(program), _card_table(program)]
    elif program.combine is None or isinstance(program.combine, Vote):
        lines += _list_lines(program)
    for decision in program.decisions:
        lines.append(f"decide {name_text(decision.name)}")
        lines += [f"  {rule_text(rule)}{_statistics(program, rule, None)}" for rule in decision.all_rules]
    return "\n".join([*lines, *program.notes])


def _list_lines(program: Program) -> Iterator[str]:
    how = "each that matches casts a vote" if isinstance(program.combine, Vote) else "the first that matches decides"
    conditions = counted(sum(rule.length for rule in program.rules), "condition")
    event = positive_position(program) if len(program.target.classes) == 2 and has_probabilities(program) else None
    yield f"{counted(len(program.rules), 'rule')} with {conditions}; {how}."
    yield from (f"  {rule_text(rule)}{_statistics(program, rule, event)}" for rule in program.rules[:_RULES_SHOWN])
    if len(program.rules) > _RULES_SHOWN:
        yield f"  ... and {len(program.rules) - _RULES_SHOWN:,} more in the file"
    default = program.lists[0].default
    yield f"  {rule_text(default)}{_statistics(program, default, event)}"


def _statistics(program: Program, rule: Rule, event: int | None) -> str:
    """The rate of the event or, among more than two classes, the probability of the rule's own."""
    classes = program.target.classes
    parts = [] if rule.rows is None else [counted(rule.rows, "row")]
    if rule.probabilities and event is not None:
        parts.append(f"{rate_text(rule.probabilities[event])} {value_text(classes[event])}")
    elif rule.probabilities:
        share = share_text(rule.probabilities[classes.index(rule.outcome)], ".2f")
        parts.append(f"p{share}" if share[0] in "<>" else f"p={share}")
    return f"  [{', '.join(parts)}]" if parts else ""


def _card_table(program: Program) -> str:
    rows = card_rows(program)
    for row in rows[1:]:
        row[1] += f"\nbecause {value_text(row[-1])}" if row[-1] else ""
    return wrapped_table([row[:-1] for row in rows])


def wrapped_table(rows: list[list[str]]) -> str:
    """Names, conditions and figures, in the terminal's width. A long condition goes on over a few lines."""
    figures = without_empty_columns([row[2:] for row in rows])
    names_width = min(max(len(row[0]) for row in rows), _NAME_WIDTH)
    figures_width = sum(max(map(len, column)) + 2 for column in zip(*figures, strict=True))
    width = max(shutil.get_terminal_size((_USUAL_WIDTH, 0)).columns - names_width - figures_width - 5, _NARROWEST_BAND)
    lines = []
    for (name, condition, *_), cells in zip(rows, figures, strict=True):
        parts = [
            line
            for place, paragraph in enumerate(condition.split("\n"))
            for line in textwrap.wrap(
                paragraph,
                width,
                initial_indent="  " * bool(place),
                subsequent_indent="    ",
                break_on_hyphens=False,
                max_lines=_BAND_LINES,
                placeholder=" ...",
            )
        ]
        for piece, part in zip_longest(textwrap.wrap(name, names_width), parts, fillvalue=""):
            lines.append([f"  {piece}", part, *cells])
            cells = [""] * len(cells)
    return columns_text(lines, left=2)


def card_hint(program: Program, assessment: Assessment) -> str:
    """One list has few levels of risk. Where that costs much, a card may do better."""
    rules, model = assessment.rules, assessment.model
    if len(program.target.classes) != 2 or not isinstance(rules, ClassQuality) or not isinstance(model, ClassQuality):
        return ""
    if not (gap := (model.auc or 0) - (rules.auc or 1)) > _FAR_BELOW:
        return ""
    return f"These rules rank {gap:.2f} of AUC below the model; a points card (--method points) often comes closer."


def held_out_text(
    target: Target,
    assessment: Assessment | None,
    model_name: str | None,
    is_users: bool,
    event: Label | None = None,
    value_caught: float | None = None,
) -> str:
    """`is_users` says that the model is the user's, not one that a method trained.

    For two classes the figures of risk come first. The `event` is the rarer class unless it is given.
    """
    if assessment is None or not assessment.rows:
        return "No rows were held out, so there is no figure for new data."
    shown = target.classes if len(target.classes) <= _CLASSES_SHOWN or is_users else ()
    lines = list(_general_lines(target, assessment, model_name, is_users))
    if len(target.classes) == 2 and isinstance(rules := assessment.rules, ClassQuality):
        position = int(rules.actual[1] <= rules.actual[0]) if event is None else target.classes.index(event)
        name = value_text(target.classes[position])
        lines[:0] = [
            *_ranking_lines(rules, assessment.model, model_name),
            *_cutoff_lines(rules, position, name, value_caught),
        ]
    header = [f"On {counted(assessment.rows, 'held-out row')}", "all", *(f"class {plain_text(one)}" for one in shown)]
    rows = [[f"  {name}", *[*cells, *[""] * len(shown)][: len(shown) + 1]] for name, cells in lines]
    return columns_text([header, *rows]) + ("\nThe model may have seen these rows in its training." if is_users else "")


def _ranking_lines(rules: ClassQuality, model: Quality | None, model_name: str | None) -> Iterator[Line]:
    for measure, figure in (("AUC", rules.auc), ("Gini", rules.gini), ("KS", rules.ks)):
        if figure is not None:
            yield f"{measure} of the rules", [figure_text(figure)]
    if isinstance(model, ClassQuality) and model.auc is not None:
        yield f"AUC of the {model_name}", [figure_text(model.auc)]


def _cutoff_lines(rules: ClassQuality, event: int, name: str, value_caught: float | None) -> Iterator[Line]:
    shares = {
        "share of the rows flagged": rules.said[event] / rules.actual.sum(),
        f"share of {name} caught": rules.recall[event],
        "share of the value caught": value_caught,
        f"rate of {name} among the flagged": rules.precision[event],
        f"rate of {name} among the rest": 1 - rules.precision[1 - event],
    }
    yield from (
        (words, [rate_text(share) if share == share else "-"]) for words, share in shares.items() if share is not None
    )


def _general_lines(target: Target, assessment: Assessment, model_name: str | None, is_users: bool) -> Iterator[Line]:
    measure, guess = ("accuracy", "majority guess") if target.classes else ("RMSE", "mean")
    predictors = [("rules", assessment.rules), (model_name, assessment.model)]
    for name, quality in [*predictors, (guess, assessment.guess)]:
        if quality:
            yield f"{measure} of the {name}", _cells(quality)
    if is_users and assessment.fidelity:
        yield "fidelity to the model" if target.classes else "RMSE from the model", _cells(assessment.fidelity)
    for name, quality in [*predictors, ("base rate", assessment.guess)] if len(target.classes) == 2 else ():
        if isinstance(quality, ClassQuality) and quality.log_loss is not None:
            yield f"log loss of the {name}", [loss_text(quality.log_loss)]


def _cells(quality: Quality) -> list[str]:
    if isinstance(quality, ClassQuality):
        return [figure_text(share) for share in (quality.accuracy, *quality.recall.tolist())]
    return [amount_text(quality.rmse)]


def columns_read_text(opening: str, target: Target, features: tuple[Feature, ...]) -> str:
    aim = f"has {counted(len(target.classes), 'class', 'classes')}" if target.classes else "is a number"
    lines = [f"{opening}; target {name_text(target.name)} {aim}."]
    for kind in filter(Counter(feature.kind for feature in features).get, Kind):
        names = [name_text(feature.name) for feature in features if feature.kind is kind]
        rest = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        lines.append(f"  {kind}: {', '.join(names[:_NAMES_SHOWN])}{rest}")
    return "\n".join(lines)
