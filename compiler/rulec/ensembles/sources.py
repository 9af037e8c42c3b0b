from rulec.importers.teachers import read_with_rows

__all__ = ["read_with_rows"]
