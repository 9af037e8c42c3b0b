"""Rules, and how they do, as text."""

from collections import Counter
from collections.abc import Iterator

from rulec.base.text import amount_text, columns_text, figure_text, loss_text
from rulec.evaluation.assessment import Assessment
from rulec.evaluation.metrics import ClassQuality, Quality
from rulec.language.printer import rule_text
from rulec_runtime.ir import Feature, Kind, Program, Rule, Target, Vote
from rulec_runtime.notebook import card_caption, card_rows
from rulec_runtime.text import counted, name_text, plain_text, share_text

_RULES_SHOWN = 100
_CLASSES_SHOWN = 6
_NAMES_SHOWN = 40
_FAR_BELOW = 0.03


def rules_text(program: Program) -> str:
    if program.card:
        return _card_text(program)
    how = "each that matches casts a vote" if isinstance(program.combine, Vote) else "the first that matches decides"
    conditions = counted(sum(rule.length for rule in program.rules), "condition")
    lines = [f"{counted(len(program.rules), 'rule')} with {conditions}; {how}."]
    lines += [f"  {rule_text(rule)}{_statistics(program, rule)}" for rule in program.rules[:_RULES_SHOWN]]
    if len(program.rules) > _RULES_SHOWN:
        lines.append(f"  ... and {len(program.rules) - _RULES_SHOWN:,} more in the file")
    default = program.lists[0].default
    lines.append(f"  {rule_text(default)}{_statistics(program, default)}")
    return "\n".join([*lines, *program.notes])


def _card_text(program: Program) -> str:
    rows = card_rows(program)
    table = columns_text([[f"  {row[0]}", *row[1:]] for row in rows], left=2)
    return "\n".join([card_caption(program), table, *program.notes])


def card_hint(program: Program, assessment: Assessment) -> str:
    """One list has few levels of risk. Where that costs much, a card may do better."""
    rules, model = assessment.rules, assessment.model
    if len(program.target.classes) != 2 or not isinstance(rules, ClassQuality) or not isinstance(model, ClassQuality):
        return ""
    if not (gap := (model.auc or 0) - (rules.auc or 1)) > _FAR_BELOW:
        return ""
    return f"These rules rank {gap:.2f} of AUC below the model; a points card (--method points) often comes closer."


def _statistics(program: Program, rule: Rule) -> str:
    parts = [] if rule.rows is None else [counted(rule.rows, "row")]
    if rule.probabilities:
        share = share_text(rule.probabilities[program.target.classes.index(rule.outcome)], ".2f")
        parts.append(f"p{share}" if share[0] in "<>" else f"p={share}")
    return f"  [{', '.join(parts)}]" if parts else ""


def held_out_text(target: Target, assessment: Assessment | None, model_name: str | None, is_users: bool) -> str:
    """`is_users` says that the model is the user's, not one that a method trained."""
    if assessment is None or not assessment.rows:
        return "No rows were held out, so there is no figure for new data."
    shown = target.classes if len(target.classes) <= _CLASSES_SHOWN or is_users else ()
    rows = [[f"On {counted(assessment.rows, 'held-out row')}", "all", *(f"class {plain_text(own)}" for own in shown)]]
    for name, cells in _lines(target, assessment, model_name, is_users):
        rows.append([f"  {name}", *[*cells, *[""] * len(shown)][: len(shown) + 1]])
    return columns_text(rows) + ("\nThe model may have seen these rows in its training." if is_users else "")


def _lines(
    target: Target, assessment: Assessment, model_name: str | None, is_users: bool
) -> Iterator[tuple[str, list[str]]]:
    measure, guess = ("accuracy", "majority guess") if target.classes else ("RMSE", "mean")
    predictors = [("rules", assessment.rules), (model_name, assessment.model)]
    for name, quality in [*predictors, (guess, assessment.guess)]:
        if quality:
            yield f"{measure} of the {name}", _cells(quality)
    if is_users and assessment.fidelity:
        yield "fidelity to the model" if target.classes else "RMSE from the model", _cells(assessment.fidelity)
    if len(target.classes) == 2:
        for name, quality in predictors:
            if isinstance(quality, ClassQuality) and quality.auc is not None:
                yield f"AUC of the {name}", [figure_text(quality.auc)]
        for name, quality in [*predictors, ("base rate", assessment.guess)]:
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
