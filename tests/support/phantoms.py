"""Scans whose line integrals are exact."""

import numpy as np


def project(ellipsoids, angles, height, n, pixel=1.0, center=None, middle=None, sod=None, sdd=None, tilt=0.0):
    """Views of (density, (x, y, z), (a, b, c)) ellipsoids, whose densities add where they overlap."""
    u = (np.arange(n) - ((n - 1) / 2 if center is None else center)) * pixel
    v = (((height - 1) / 2 if middle is None else middle) - np.arange(height))[:, None] * pixel
    hit, views = ((u + 1j * v) * np.exp(1j * np.radians(tilt)))[..., None], np.zeros((len(angles), height, n))
    for view, a in zip(views, np.radians(angles), strict=True):
        ahead = np.array([-np.sin(a), np.cos(a), 0])
        offset = hit.real * [np.cos(a), np.sin(a), 0] + hit.imag * [0, 0, 1]
        origin, ray = (offset, ahead) if sod is None else (-sod * ahead, offset + sdd * ahead)
        ray = ray / np.linalg.norm(ray, axis=-1, keepdims=True)
        for density, at, axes in ellipsoids:
            o, d = (origin - at) / axes, ray / axes
            dd, od = (d * d).sum(-1), (o * d).sum(-1)
            view += density * 2 * np.sqrt(np.maximum(od**2 - dd * ((o * o).sum(-1) - 1), 0)) / dd
    return views


def generated(columns, sod=None, sdd=None):
    """The ellipsoids of `rowpipe gen projections`, from the table in docs/tomography.md."""
    radius = sod * np.sin(np.arctan(0.4 * columns / sdd)) if sod else 0.4 * columns
    turns = [(k, np.radians(90 + 45 * k)) for k in range(-6, 7)]
    table = [
        (1, (0, 0, 0), (0.9, 0.75, 1)),
        (-0.7, (0, 0, 0), (0.82, 0.67, 0.92)),
        (-0.3, (-0.2, 0, 0), (0.12, 0.2, 0.3)),
        (0.7, (0.15, -0.1, 0), (0.14, 0.14, 0.14)),
        *((1.7, (0.42 * np.cos(a), 0.42 * np.sin(a), 0.1 * k), (0.07, 0.07, 0.07)) for k, a in turns),
    ]
    return [(density / radius, radius * np.array(at), radius * np.array(axes)) for density, at, axes in table]
