"""Bayesian analysis of multi-arm trials, pairwise meta-analyses and treatment networks.

`__init__.pyi` lists the names. Each is imported on first use, so that `polyarm --help` loads no numerical library.
"""

import lazy_loader

from polyarm.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
