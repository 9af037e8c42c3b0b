"""`rulec predict`."""

import sys

from rulec.cli.arguments import DataFile, RulesFile
from rulec.language.parser import load
from rulec.tables.reading import Reading
from rulec_runtime.batch import evaluate
from rulec_runtime.text import plain_text


def run(file: RulesFile, path: DataFile, reading: Reading) -> None:
    """Score a table: CSV with each row's prediction, rule id, reason and probabilities."""
    import pandas as pd

    from rulec.tables.files import stream_declared

    program = load(file)
    for number, batch in enumerate(stream_declared(path, program.inputs or program.features[:1], reading)):
        answers = evaluate(program, batch.table)
        columns = {"prediction": answers.predictions}
        if answers.rule_ids is not None and answers.reasons is not None:
            columns |= {"rule_id": answers.rule_ids, "reason": answers.reasons}
        if answers.probabilities is not None:
            names = [f"probability_{plain_text(label)}" for label in program.target.classes]
            columns |= dict(zip(names, answers.probabilities.T, strict=True))
        pd.DataFrame(columns).to_csv(sys.stdout, index=False, header=number == 0, lineterminator="\n")
