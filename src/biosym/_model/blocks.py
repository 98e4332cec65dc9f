"""Least squares over many curves, in time that grows linearly: each curve's own values are eliminated."""

from typing import NamedTuple

import numpy as np

from biosym._model.predictor import OWN

_SINGULAR = 1e-13


class Blocks(NamedTuple):
    """The inverse of the whole curvature. Between curves a and b it is `links[a] @ common @ links[b].T`."""

    within: np.ndarray  # for each curve, with the shared values held
    links: np.ndarray  # how each curve's values follow the shared ones
    common: np.ndarray

    def step(self, gradients: np.ndarray) -> np.ndarray:
        """Gauss-Newton's, with a row for each curve."""
        gradients = gradients[..., None]
        shared = self.common @ (self.links.mT @ gradients).sum(axis=0)
        return np.asarray((self.within @ gradients + self.links @ shared)[..., 0])

    def covariances(self) -> np.ndarray:
        return np.asarray(self.within + self.links @ self.common @ self.links.mT)


def cross_products(columns: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each curve, whose rows lie between two of the `edges`."""
    count, width = len(edges) - 1, columns.shape[1]
    if len(columns) > 100 * count:
        return np.array([columns[a:b].T @ columns[a:b] for a, b in zip(edges[:-1], edges[1:], strict=True)])
    products, filled = np.zeros((count, width, width)), edges[1:] > edges[:-1]
    products[filled] = np.add.reduceat(columns[:, :, None] * columns[:, None, :], edges[:-1][filled])
    return products


def eliminate(curvatures: np.ndarray, slots: np.ndarray) -> Blocks:
    own, unit = slots == OWN, np.eye(slots.shape[1])
    if own.all():
        return Blocks(inverse(curvatures), curvatures[:, :, :0], np.empty((0, 0)))
    both = own[:, :, None] & own[:, None, :]
    within = np.where(both, inverse(np.where(both, curvatures, unit)), 0.0)
    links = (unit - within @ curvatures) @ (slots[:, :, None] == np.unique(slots[slots > OWN]))
    return Blocks(within, links, inverse((links.mT @ curvatures @ links).sum(axis=0)))


def inverse(matrices: np.ndarray) -> np.ndarray:
    """Of cross-product matrices, whatever the columns' units. What the data do not determine comes out huge."""
    scales = np.sqrt(np.maximum(matrices.diagonal(axis1=-2, axis2=-1), 1e-260))
    scales = scales[..., None] * scales[..., None, :]
    scaled = matrices / scales
    sizes, directions = np.linalg.eigh(scaled if np.isfinite(scaled).all() else np.nan_to_num(scaled))
    return np.asarray((directions / np.maximum(sizes, _SINGULAR)[..., None, :]) @ directions.mT / scales)


def root(covariance: np.ndarray) -> np.ndarray:
    """A matrix whose product with its own transpose is the covariance."""
    units = np.sqrt(np.abs(covariance.diagonal())) + 1e-300
    sizes, directions = np.linalg.eigh(np.nan_to_num(covariance / units / units[:, None]))
    return np.asarray(units[:, None] * directions * np.sqrt(sizes.clip(0)))
