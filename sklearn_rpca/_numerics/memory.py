"""A refusal, before any work, of what this machine could never hold."""

import os

# The share of the machine's memory that one job may ask for.
_SHARE = 0.8
# Fewer numbers than this fit anywhere.
_FEW = 2**24


def refuse_if_too_large(n_numbers: float, job: str, remedy: str) -> None:
    """Raise ``MemoryError`` if there is no room for so many float64 numbers."""
    # Windows has no sysconf, and there an allocation that is too large fails cleanly.
    if n_numbers < _FEW or not hasattr(os, "sysconf"):
        return
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if 8 * n_numbers > _SHARE * installed:
        raise MemoryError(
            f"{job} needs {8 * n_numbers / 1e9:.1f} GB, and this machine has "
            f"{installed / 1e9:.1f} GB. {remedy}"
        )
