"""The numbers behind a figure, and their files."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from evolbrian.errors import DataError, SettingError
from evolbrian.storage import PathLike, replacing


@dataclass(frozen=True)
class Measurements:
    """All that drawing needs. `caption` names the data, the trials and the protocol."""

    tables: dict[str, pd.DataFrame]
    caption: str
    settings: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, table: str) -> pd.DataFrame:
        return self.tables[table]

    def save(self, folder: PathLike, name: str) -> None:
        """Write the first table as NAME.csv, the others as NAME.TABLE.csv, and NAME.json."""
        first = next(iter(self.tables))
        files = {key: f"{name}.csv" if key == first else f"{name}.{key}.csv" for key in self.tables}
        check_folder(folder, name, files.values())
        described = {"caption": self.caption, "tables": files, "settings": self.settings}
        write_text(Path(folder, f"{name}.json"), json.dumps(described, indent=1) + "\n")
        for key, file in files.items():
            text = self[key].to_csv(index=False, float_format="%.6g", lineterminator="\n")
            write_text(Path(folder, file), text)

    @staticmethod
    def load(folder: PathLike, name: str) -> "Measurements":
        try:
            described = json.loads(Path(folder, f"{name}.json").read_text("utf-8"))
            files = described["tables"]
            tables = {key: pd.read_csv(Path(folder, file)) for key, file in files.items()}
            return Measurements(tables, described["caption"], described["settings"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DataError(f"Cannot read the numbers of {name} in {folder}: {error}") from None


def check_folder(folder: PathLike, name: str, tables: Iterable[str] = ()) -> None:
    """Refuse to replace the user's files. An earlier NAME.json vouches for its figure's files."""
    fixed = {f"{name}.{suffix}" for suffix in ("json", "csv", "md", "png", "pdf")}
    try:
        described = json.loads(Path(folder, f"{name}.json").read_text("utf-8"))
        is_ours = described.keys() == {"caption", "tables", "settings"}
        earlier = {*fixed, *described["tables"].values()} if is_ours else set()
    except (OSError, ValueError, AttributeError):
        earlier = set()
    for file in sorted({*fixed, *tables} - earlier):
        if (path := Path(folder, file)).exists():
            raise SettingError(
                f"{path} is not part of a figure that evolbrian saved: name another folder, "
                "or delete it."
            )


def write_text(path: Path, text: str) -> None:
    with replacing(path, None) as scratch:
        scratch.write_text(text, "utf-8", newline="\n")


def stacked(parts: list[dict[str, Any]]) -> pd.DataFrame:
    """One table from parts whose columns are arrays, or single values to repeat."""
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)


def spread(values: pd.Series, digits: int = 1) -> str:
    """The mean over seeds, with their standard deviation if they differ. NaN is a time not met."""
    if values.isna().any():
        return "never" if values.isna().all() else f"in {values.count()} of {len(values)} seeds"
    deviation = f" ± {values.std():,.{digits}f}" if values.nunique() > 1 else ""
    return f"{values.mean():,.{digits}f}{deviation}"


def markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)
