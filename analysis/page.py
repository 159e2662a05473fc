"""Fill the tables of docs/reproduction.md from saved figures.

python -m evolbrian.analysis.page docs/reproduction.md figures/full
"""

import re
from pathlib import Path

import click
from evolbrian.analysis.measurements import markdown, write_text
from evolbrian.analysis.regenerate import Result

_SLOT = re.compile(r"(<!-- results: (?P<name>[\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def filled(text: str, folder: Path) -> str:
    """Each `<!-- results: NAME -->` to `<!-- end -->` gets that figure's table and caption."""

    def fill(slot: re.Match[str]) -> str:
        result = Result.load(folder, slot["name"])
        summary = result.summary()
        table = "" if summary is None else f"{markdown(summary)}\n"
        return f"{slot[1]}\n{table}<sub>{result.numbers.caption}</sub>\n\n{slot[3]}"

    return _SLOT.sub(fill, text)


@click.command(help=__doc__)
@click.argument("page", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(page: Path, folder: Path) -> None:
    write_text(page, filled(page.read_text("utf-8"), folder))


if __name__ == "__main__":
    main()
