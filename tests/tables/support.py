import numpy as np

from rulec.tables.files import read_training
from rulec.tables.reading import Reading


def columns_of(table):
    rows = [table.row(index) for index in range(table.row_count)]
    return {name: [row[name] for row in rows] for name in table}


def kinds_of(table):
    return {feature.name: str(feature.kind) for feature in table.features}


def read_columns(path, target=None, categorical=(), ignore=(), **reading):
    """A file as `rulec learn` sees it, as lists of plain values."""
    data = read_training(path, target, Reading(**reading), categorical=categorical, ignore=ignore)
    columns = columns_of(data.table)
    if data.labels:
        classes, values = data.labels.target.classes, data.labels.values
        columns[data.labels.target.name] = (np.array(classes, object)[values] if classes else values).tolist()
    return columns
