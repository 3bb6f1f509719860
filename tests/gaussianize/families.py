"""Every transform, set up so that a test's data can go through it."""

from gaussianize.transforms import TRANSFORMS

NEED_BOUNDS = ("logit", "arcsine")
UNBOUNDED = {name: kind for name, kind in TRANSFORMS.items() if name not in NEED_BOUNDS}


def family(name, bounds=(-1e3, 1e3), **settings):
    return TRANSFORMS[name](**settings, **({"bounds": bounds} if name in NEED_BOUNDS else {}))
