"""Segment and measure retinal OCT scans from very few labels, or none.

>>> result = octavo.segment("scan.png")
>>> model = octavo.train("my-labels/", minutes=5)
>>> result = octavo.segment("scan.png", model)
"""

import lazy_loader

__version__ = "0.7.0"

# The stub beside this file lists the public names. Each is loaded on first use, so that a command
# imports only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
