"""`evolbrian bifurcate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evolbrian.cli.models import read_settings, set_option, value_of
from evolbrian.cli.output import json_option, print_json, print_table
from evolbrian.errors import SettingError

if TYPE_CHECKING:
    from evolbrian.dynamics.diagram import BifurcationDiagram
    from evolbrian.dynamics.two_parameters import BifurcationCurves


@click.command(short_help="Find the bifurcations of a neuron model.")
@click.argument("model")
@click.option("--parameter", required=True, metavar="NAME", help="The parameter to vary.")
@click.option(
    "--range", "span", required=True, nargs=2, metavar="LOW HIGH",
    help="In the unit that the model gives the parameter.",
)  # fmt: skip
@click.option(
    "--second", nargs=3, metavar="NAME LOW HIGH",
    help="Also follow the bifurcations in this parameter, and draw that instead.",
)  # fmt: skip
@click.option("--cycles/--no-cycles", default=True, help="Whether to follow the periodic orbits.")
@click.option("--effort", default=1.0, help="A factor on the work that the cycles may take.")
@set_option
@click.option("--freeze", multiple=True, metavar="VARIABLE", help="Hold it at its initial value.")
@click.option("--time", type=float, metavar="MS", help="The moment, if the model depends on t.")
@click.option("--variable", help="The variable to draw, or period or rate; by default the first.")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="Draw to a .png, .pdf or .svg."
)
@json_option
def bifurcate(
    model: str,
    parameter: str,
    span: tuple[str, str],
    second: tuple[str, str, str] | None,
    cycles: bool,
    effort: float,
    settings: tuple[str, ...],
    freeze: tuple[str, ...],
    time: float | None,
    variable: str | None,
    out: Path | None,
    as_json: bool,
) -> None:
    """Find the bifurcations of the equilibria and cycles of MODEL: a file or a built-in name."""
    from brian2 import ms

    from evolbrian.dynamics.one_parameter import continuation
    from evolbrian.dynamics.two_parameters import bifurcation_curves
    from evolbrian.dynamics.units import given_axis
    from evolbrian.forms import as_neuron
    from evolbrian.storage import check_output

    check_output(out, "figure")
    typed = [parameter, *freeze, *(second or [])[:1], *(s.partition("=")[0] for s in settings)]
    neuron = as_neuron(model, varied=dict.fromkeys(typed, 0))  # an .ode file takes their case
    ends = [value_of(neuron, parameter, end) for end in span]
    options: dict[str, Any] = {
        "parameters": read_settings(neuron, settings),
        "frozen": freeze,
        "time": None if time is None else time * ms,
    }
    diagram = continuation(neuron, parameter, *ends, **options, cycles=cycles, effort=effort)
    diagram = replace(diagram, parameter=given_axis(neuron, parameter))
    curves = None
    if second:
        if second[0] == parameter:
            raise SettingError(f"--second must name another parameter than {parameter}.")
        box = {parameter: ends, second[0]: [value_of(neuron, second[0], end) for end in second[1:]]}
        curves = bifurcation_curves(neuron, box, **options, cycles=cycles)
        curves = replace(curves, parameters=[given_axis(neuron, name) for name in box])
    if out is not None:
        _draw(diagram, curves, variable, out)
    if as_json:
        print_json(_summary(diagram) | ({"two_parameters": _loci(curves)} if curves else {}))
    else:
        _print(diagram)
        if curves:
            click.echo(f"\n{curves!r}")


def _draw(
    diagram: "BifurcationDiagram", curves: "BifurcationCurves | None", variable: Any, out: Path
) -> None:
    from matplotlib.figure import Figure

    from evolbrian.results.style import save_figure

    figure = Figure(layout="constrained")
    ax = figure.subplots()
    ax.set_title(diagram.name, parse_math=False)
    if curves:
        curves.plot(ax)
    else:
        diagram.plot(variable, ax)
    save_figure(figure, out)


def _summary(diagram: "BifurcationDiagram") -> dict[str, Any]:
    points = []
    for point in diagram.points:
        entry = {"type": point.type, "value": float(diagram.parameter.shown(point.value))}
        if point.frequency is not None:
            entry |= {"criticality": point.criticality, "frequency_hz": float(point.frequency)}
        state = {n: float(axis.shown(point.state[n])) for n, axis in diagram.variables.items()}
        points.append(entry | {"state": state, "attainable": point.attainable})
    axes = (diagram.parameter, *diagram.variables.values())
    return {
        "points": points,
        **({} if diagram.cycles_converged is None else _cycles(diagram)),
        "parameter": diagram.parameter.name,
        "units": {axis.name: axis.unit or "1" for axis in axes},
        "branches": len(diagram.branches),
        "converged": diagram.converged,
        "notes": diagram.notes,
    }


def _cycles(diagram: "BifurcationDiagram") -> dict[str, Any]:
    import numpy as np

    from evolbrian.results.axes import TIME

    x, axes = diagram.parameter, diagram.variables

    def orbits(periods: Any, record: Any) -> dict[str, Any]:
        endless: Any = None  # JSON has no infinity
        pairs = np.stack([record.multipliers.real, record.multipliers.imag], axis=-1)
        return {
            "period": np.where(np.isinf(periods), endless, TIME.shown(periods)).tolist(),
            "min": {name: axis.shown(record.low[name]).tolist() for name, axis in axes.items()},
            "max": {name: axis.shown(record.high[name]).tolist() for name, axis in axes.items()},
            "multipliers": pairs.tolist(),
        }

    return {
        "cycle_points": [
            {
                "type": p.type,
                "value": float(x.shown(p.value)),
                **orbits(p.period, p),
                "family": p.family,
            }
            for p in diagram.cycle_points
        ],
        "families": [
            {
                "ends": [family.start, family.end],
                "doublings": family.doublings,
                "value": x.shown(family.values).tolist(),
                **orbits(family.periods, family),
                "stable": family.stable.tolist(),
                "spikes": family.spikes.tolist(),
            }
            for family in diagram.families
        ],
        "bistable": [[float(x.shown(r.low)), float(x.shown(r.high))] for r in diagram.bistable],
        "excitability": diagram.excitability,
        "cycles_converged": diagram.cycles_converged,
    }


def _loci(curves: "BifurcationCurves") -> dict[str, Any]:
    def listed(loci: list[Any]) -> list[dict[str, Any]]:
        return [
            {
                "type": locus.type,
                "values": {
                    a.name: a.shown(locus.values[a.name]).tolist() for a in curves.parameters
                },
            }
            for locus in loci
        ]

    return {
        "curves": listed(curves.curves),
        "points": listed(curves.points),
        "converged": curves.converged,
        "notes": curves.notes,
    }


def _print(diagram: "BifurcationDiagram") -> None:
    from evolbrian.results.style import remark

    x, (name, y) = diagram.parameter, next(iter(diagram.variables.items()))
    rows = [
        (
            point.description + remark(point.attainable),
            f"{x.shown(point.value):.7g}",
            f"{y.shown(point.state[name]):.5g}",
            "" if point.frequency is None else f"{float(point.frequency):.4g}",
        )
        for point in diagram.points
    ]
    count = len(diagram.families)
    cycles = f", {count} {'family' if count == 1 else 'families'} of cycles" * bool(count)
    click.echo(f"{diagram.name}: {len(diagram.branches)} branch(es) of equilibria{cycles}")
    if rows:
        print_table([("Point", x.label, y.label, "Frequency (Hz)"), *rows])
    if diagram.cycle_points:
        print_table([("Point of cycles", x.label, y.label, "Period (ms)"), *_cycle_rows(diagram)])
    elif not rows:
        click.echo("No bifurcation was found in this range.")
    for line in diagram.remarks():
        click.echo(line)


def _cycle_rows(diagram: "BifurcationDiagram") -> list[tuple[str, ...]]:
    from evolbrian.results.axes import TIME

    x, (name, y) = diagram.parameter, next(iter(diagram.variables.items()))
    rows: list[tuple[str, ...]] = []
    for point in diagram.cycle_points:
        extremes = f"{y.shown(point.low[name]):.4g} to {y.shown(point.high[name]):.4g}"
        period = "infinite" if point.is_endless else f"{TIME.shown(point.period):.6g}"
        rows.append((point.type, f"{x.shown(point.value):.7g}", extremes, period))
    return rows
