"""Figures. Each function returns a matplotlib figure, which `savefig` writes as SVG, PDF or PNG.

`__init__.pyi` lists them. Matplotlib is imported with the first that is used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
