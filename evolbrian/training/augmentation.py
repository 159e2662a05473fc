"""Random changes to training items that leave their class as it is."""

import jax
import jax.numpy as jnp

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
