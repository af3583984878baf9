"""lockstep, a data-parallel trainer. The work is done by a native executable, which this package carries."""

from pathlib import Path

__all__ = ["configs_folder", "native_folder"]

_PACKAGE = Path(__file__).resolve().parent
_CLONE = _PACKAGE.parents[1]


def native_folder() -> Path:
    """The folder with the `lockstep` executable, `liblockstep_cuda.so` and `cuda_op_check`. In a clone, `build/`."""
    return _PACKAGE / "bin" if _is_installed() else _CLONE / "build"


def configs_folder() -> Path:
    """The folder with the example configs, such as `fashion_cnn.json`."""
    return (_PACKAGE if _is_installed() else _CLONE) / "configs"


def _is_installed() -> bool:
    return (_PACKAGE / "bin").is_dir()
