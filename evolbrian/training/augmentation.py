"""Random changes to training items that leave their class as it is."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.spatial import KDTree

from evolbrian.datasets.series_windows import POINTS, SeriesWindows

_DEGREES, _STRETCH, _SHEAR, _SHIFT, _WARP = 12, 0.12, 0.15, 0.075, 0.035
_WARP_GRID = 5


def distort(images: jax.Array, key: jax.Array, strength: float = 1, order: int = 1) -> jax.Array:
    """Rotate, stretch, shear, shift and smoothly warp each of (items, ..., rows, columns).

    `order` 1 interpolates; 0 takes the nearest pixel, which keeps spikes whole.
    """
    items, size = len(images), images.shape[-2:]
    affine_key, warp_key = jax.random.split(key)
    amounts = strength * jax.random.uniform(affine_key, (6, items, 1, 1), minval=-1)
    angle, shear = jnp.deg2rad(_DEGREES) * amounts[0], _SHEAR * amounts[1]
    stretch, shift = 1 + _STRETCH * amounts[2:4], _SHIFT * amounts[4:]
    coarse = jax.random.normal(warp_key, (2, items, _WARP_GRID, _WARP_GRID))
    shift += strength * _WARP * jax.image.resize(coarse, (2, items, *size), "cubic")

    lengths = jnp.array(size).reshape(2, 1, 1, 1)
    row, column = (jnp.indices(size)[:, None] + 0.5) / lengths - 0.5
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    turned = jnp.stack([cos * row - sin * column, (sin + shear) * row + cos * column])
    places = (stretch * turned + shift + 0.5) * lengths - 0.5

    def sample(image: jax.Array, place: jax.Array) -> jax.Array:
        return jax.scipy.ndimage.map_coordinates(image, list(place), order=order)

    planes = images.reshape(items, -1, *size)
    return jax.vmap(jax.vmap(sample, (0, None)), (0, 1))(planes, places).reshape(images.shape)


class SeriesChanges:
    """Warps time and height smoothly, then hides some views of the encoding and adds noise.

    A series moves by about half the distance to its nearest neighbour, so that sets whose classes
    differ in fine detail are changed little.
    """

    def __init__(self, encoding: SeriesWindows, series: np.ndarray) -> None:
        self.encoding = encoding
        sample = series[:: 1 + len(series) // 1000].astype(float)
        spacing = np.median(KDTree(sample).query(sample, 2)[0][:, 1]) / np.sqrt(POINTS)
        slope, height = np.sqrt(np.mean(np.diff(sample) ** 2)), sample.std()
        self.shift = min(0.025 * POINTS, 0.5 * spacing / (slope or np.inf))
        self.swell = min(0.3, 0.3 * spacing / (height or np.inf))

    def __call__(self, x: jax.Array, key: jax.Array) -> jax.Array:
        curve_key, hiding_key, noise_key = jax.random.split(key, 3)
        orders, points = np.arange(4)[:, None], np.arange(POINTS)
        cosines = np.cos(np.pi * orders * (points + 0.5) / POINTS) / (1 + orders / 2)
        warp, swell = jax.random.normal(curve_key, (2, len(x), len(orders))) @ cosines
        x = jax.vmap(jnp.interp, (0, None, 0))(points + self.shift * warp, points, x)
        views = self.encoding.expand(x * (1 + self.swell * swell))

        sizes, kept = np.array(self.encoding.view_sizes), 0.75
        shown = jax.random.bernoulli(hiding_key, kept, (len(x), 1, len(sizes))) / kept
        noise = 0.12 * jax.random.normal(noise_key, (len(x), 1, int(sizes.sum())))
        return views * jnp.repeat(shown, sizes, axis=2) + noise
