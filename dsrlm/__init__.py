"""DSR-LM: a language model that feeds a differentiable logic program.

Each name is imported when it is first used, as most commands need no torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
