"""The features and the target that several lists have between them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Program, Seen, Target, Vote
from rulec_runtime.text import value_text

Named = Sequence[tuple[str, Program]]


@dataclass(frozen=True)
class Declarations:
    """`inputs` are the features that the data must have."""

    features: tuple[Feature, ...]
    inputs: tuple[Feature, ...]
    target: Target
    seen: tuple[Seen, ...]

    def seen_by(self, program: Program) -> tuple[Seen, ...]:
        tested = {feature.name for feature in program.inputs}
        return tuple(own for own in self.seen if own.feature in tested)


def distinctly_named(names: Sequence[str], programs: Sequence[Program]) -> Named:
    """A name that is given twice gets its position added."""
    uses = Counter(names)
    distinct = [name if uses[name] == 1 else f"{name}#{position}" for position, name in enumerate(names, 1)]
    return list(zip(distinct, programs, strict=True))


def shared_declarations(lists: Named) -> Declarations:
    if len(lists) < 2:
        raise RulecError(f"merging needs at least two lists; got {len(lists)}")
    for name, program in lists:
        if program.combine is not None:
            form = "vote" if isinstance(program.combine, Vote) else "sum"
            raise RulecError(f"{name} is a {form}; only first-match lists can be merged")
    target, features = _shared_target(lists), _shared_features(lists)
    tested = {feature.name for _, program in lists for feature in program.inputs}
    inputs = tuple(feature for feature in features if feature.name in tested)
    return Declarations(features, inputs, target, tuple(_shared_categories(lists, inputs)))


def _shared_categories(lists: Named, inputs: Sequence[Feature]) -> Iterator[Seen]:
    """The categories seen in learning, where every list that tests the feature has a record of them."""
    for feature in inputs:
        records = [
            next((own.members for own in program.seen if own.feature == feature.name), ())
            for _, program in lists
            if any(tested.name == feature.name for tested in program.inputs)
        ]
        if all(records):
            yield Seen(feature.name, tuple(sorted({member for members in records for member in members})))


def _shared_features(lists: Named) -> tuple[Feature, ...]:
    first_seen: dict[str, tuple[str, Feature]] = {}
    for name, program in lists:
        for feature in program.features:
            source, known = first_seen.setdefault(feature.name, (name, feature))
            if known.kind is not feature.kind:
                raise RulecError(
                    f"feature {feature.name!r} is declared {known.kind} in {source} and {feature.kind} in {name}; "
                    "declare it alike in both"
                )
            if known.format and feature.format and known.format.unit != feature.format.unit:
                raise RulecError(f"feature {feature.name!r} has another unit in {source} than in {name}")
            if {*known.missing_ranges, *known.missing_members} != {*feature.missing_ranges, *feature.missing_members}:
                raise RulecError(
                    f"feature {feature.name!r} has other values that mean missing in {source} than in {name}; "
                    "declare it alike in both"
                )
    return tuple(feature for _, feature in first_seen.values())


def _shared_target(lists: Named) -> Target:
    """A list may lack some of the classes, but not all."""
    (source, first), *others = lists
    for name, program in others:
        if program.target.name != first.target.name:
            raise RulecError(
                f"the targets differ: {source} predicts {first.target.name!r} and {name} {program.target.name!r}"
            )
    for name, program in lists:
        if not program.target.classes:
            raise RulecError(f"merging needs classes, but target {program.target.name!r} is a number in {name}")
    classes = list(first.target.classes)
    for name, program in others:
        own = program.target.classes
        if type(own[0]) is not type(classes[0]) or set(own).isdisjoint(classes):
            raise RulecError(
                f"the classes of target {first.target.name!r} clash: {source} has "
                f"{', '.join(map(value_text, first.target.classes))} and {name} has {', '.join(map(value_text, own))}"
            )
        classes += [label for label in own if label not in classes]
    return Target(first.target.name, tuple(classes), first.target.format)
