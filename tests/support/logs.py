"""Writes rows as an export would."""

from dataclasses import fields

from armful.offline.logs.names import DOCUMENTS
from armful.offline.logs.row import LoggedRow, json_text
from armful.offline.logs.writing import write_log


def batch_of(rows):
    columns = {
        field.name: [getattr(row, field.name) for row in rows] for field in fields(LoggedRow)
    }
    return columns | {name: list(map(json_text, columns[name])) for name in DOCUMENTS}


def written(rows, format="csv"):
    return b"".join(write_log([batch_of(rows)] if rows else [], format))
