"""Pixels, and the brightness and contrast changes of the paper's augmented COIL-100."""

import numpy as np

from fedsc.numerics.points import Array


def as_pixels(images: Array) -> Array:
    """A float32 copy. Integer images are taken as 0–255 (0–65535 for uint16), and scaled to 0–1."""
    pixels = images.astype(np.float32)
    if images.dtype.kind in "iu":
        pixels *= np.float32(1 / (65535 if images.dtype == np.uint16 else 255))
    return pixels


def jitter(pixels: Array, strength: float, rng: np.random.Generator) -> None:
    """In place, scale each image's brightness and then its contrast by U(1 ± strength)."""
    axes = tuple(range(1, pixels.ndim))
    shape = (2, len(pixels), *(1 for _ in axes))
    brightness, contrast = rng.uniform(1 - strength, 1 + strength, shape).astype(np.float32)
    pixels *= brightness
    np.clip(pixels, 0, 1, out=pixels)
    means = pixels.mean(axis=axes, keepdims=True)
    pixels *= contrast
    pixels += (1 - contrast) * means
    np.clip(pixels, 0, 1, out=pixels)
