"""What tests need from the network. CI must not pass without it, but a developer may work offline."""

import os
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lockstep"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def not_downloaded(what):
    """Fails the test in CI, and skips it elsewhere."""
    message = f"{what} is not installed, or could not be downloaded"
    if os.environ.get("CI"):
        pytest.fail(message, pytrace=False)
    pytest.skip(message, allow_module_level=True)


def need_fashion_mnist():
    if not FASHION_MNIST.is_dir():
        not_downloaded("Fashion-MNIST (Debian's dataset-fashion-mnist)")
