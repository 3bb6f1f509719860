"""Make data normal: transforms, their distance to a matched normal, and a choice per column."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so `--help` does not wait for scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
