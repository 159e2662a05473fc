"""What leaves the explorer: its figure, its numbers, the model file and a script."""

import io
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import pandas as pd

from evolbrian.explorer import jobs
from evolbrian.explorer.calculator import Calculator, Inquiry
from evolbrian.explorer.charts import Panel
from evolbrian.explorer.figure import figure_of
from evolbrian.explorer.script import KIND, script_text
from evolbrian.explorer.state import PANELS
from evolbrian.explorer.view import View
from evolbrian.model.model_text import model_text
from evolbrian.results.style import save_figure
from evolbrian.storage import PathLike, check_output, replacing, stamp, user_path


def _panels(view: View, calculator: Calculator) -> dict[str, Panel]:
    panels = {name: build(view, Inquiry(calculator)) for name, build in PANELS.items()}
    return {name: panel or Panel(name) for name, panel in panels.items()}


def write_figure(view: View, calculator: Calculator, path: PathLike) -> None:
    check_output(path, "figure")
    save_figure(figure_of(view, _panels(view, calculator)), path)


def save_view(
    view: View, calculator: Calculator, path: PathLike, model_file: Path | None
) -> tuple[Path, Path]:
    script = user_path(path).with_suffix(".py")
    check_output(script, KIND, [model_file])
    write_figure(view, calculator, path)
    with replacing(script, KIND) as scratch:
        scratch.write_text(script_text(view), encoding="utf-8")
    return Path(path), script


def download(view: View, calculator: Calculator, ending: str) -> bytes:
    """The content of the file that has this ending."""
    if ending == "py":
        return script_text(view).encode()
    if ending == "toml":
        return f"# {stamp('model')}\n{model_text(view.neuron)}".encode()
    if ending == "zip":
        return _numbers(view, calculator)
    with tempfile.TemporaryDirectory(prefix="evolbrian-") as folder:
        write_figure(view, calculator, path := Path(folder, f"figure.{ending}"))
        return path.read_bytes()


def _numbers(view: View, calculator: Calculator) -> bytes:
    """A table for each chart, in the units that it shows, and the whole run, unthinned."""
    tables, panels = {}, _panels(view, calculator)
    course = calculator.result(jobs.course(view))
    if isinstance(course, jobs.Course):
        axes = map(view.axis, course.traces)
        traces = {axis.label: axis.shown(course.traces[axis.name]) for axis in axes}
        tables["time-course"] = pd.DataFrame({"time (ms)": course.time * 1e3, **traces})
        tables["spikes"] = pd.DataFrame({"time (ms)": course.spike_times * 1e3})
    for name in ("phase", "stability", "diagram"):
        for row, chart in enumerate(panels[name].charts):
            parts: list[Any] = [
                pd.DataFrame({"series": mark.label, chart.x.label: mark.x, chart.y.label: mark.y})
                for mark in chart.drawn().values()
                if mark.label not in ("", "run")
            ]
            title = panels[name].title.lower().replace(" ", "-") + f"-{row + 1}" * bool(row)
            tables |= {title: pd.concat(parts)} if parts else {}
    if landmarks := panels["diagram"].landmarks:
        rows = [
            {"point": point.name}
            | {view.axis(k).label: view.axis(k).shown(x) for k, x in point.move.values.items()}
            for point in landmarks
        ]
        tables["special-points"] = pd.DataFrame(rows)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, table in tables.items():
            archive.writestr(f"{name}.csv", table.to_csv(index=False, float_format="%.12g"))
    return content.getvalue()
