"""Redraw a part of a figure over its stored background; a whole draw is several times slower."""

from collections.abc import Callable, Iterable
from typing import Any

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

type Region = tuple[Bbox, list[Artist]]  # in fractions of the figure, with its animated artists


class Layers:
    def __init__(self, figure: Figure, regions: Callable[[], dict[str, Region]]) -> None:
        self.figure, self.regions = figure, regions
        self.frame = 0  # counts the changes of the picture
        self._backgrounds: dict[str, Any] = {}
        figure.canvas.mpl_connect("draw_event", self._on_draw)

    def _on_draw(self, event: Any) -> None:
        canvas: Any = self.figure.canvas
        self._backgrounds = {}
        if canvas.is_saving() or not hasattr(canvas, "copy_from_bbox"):
            return  # a saved figure has the animated artists already
        regions = self.regions()
        for name, (box, _) in regions.items():
            self._backgrounds[name] = canvas.copy_from_bbox(
                box.transformed(self.figure.transFigure)
            )
        self._draw(regions.values())

    def _draw(self, regions: Iterable[Region]) -> None:
        for _, artists in regions:
            for artist in artists:
                self.figure.draw_artist(artist)
        self.frame += 1

    def redraw(self, names: Iterable[str]) -> None:
        canvas: Any = self.figure.canvas
        if not self._backgrounds:
            canvas.draw()
            return
        regions = self.regions()
        chosen = {name: regions[name] for name in names if name in self._backgrounds}
        for name in chosen:
            canvas.restore_region(self._backgrounds[name])
        self._draw(chosen.values())
        canvas.blit()
