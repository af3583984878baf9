"""Where the package's programs and configs are, in a wheel and in a clone."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_CLONE = _PACKAGE.parents[1]


def native_folder() -> Path:
    """The folder with the `lockstep` executable, `liblockstep_cuda.so` and `cuda_op_check`. In a clone, `build/`."""
    return _PACKAGE / "bin" if _is_installed() else _CLONE / "build"


def configs_folder() -> Path:
    """The folder with the example configs, such as `fashion_cnn.json`."""
    return (_PACKAGE if _is_installed() else _CLONE) / "configs"


def executable() -> str:
    return os.environ.get("LOCKSTEP_BIN") or str(native_folder() / "lockstep")


def _is_installed() -> bool:
    return (_PACKAGE / "bin").is_dir()
