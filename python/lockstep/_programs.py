"""`lockstep` and `lockstep-run` as pip installs them: they start the native executable."""

import os
import shlex
import signal
import sys
from pathlib import Path
from typing import NoReturn

from lockstep._folders import executable, native_folder


def lockstep() -> NoReturn:
    _become(native_folder() / "lockstep")


def lockstep_run() -> NoReturn:
    _become(executable(), "launch")


def site_packages() -> dict[str, str]:
    """The executable looks for NVIDIA's wheels beside its own. Only Python knows where else it would import from."""
    folders = [os.path.abspath(folder) for folder in sys.path if os.path.isdir(os.path.join(folder, "nvidia"))]
    return {"LOCKSTEP_SITE_PACKAGES": os.environ.get("LOCKSTEP_SITE_PACKAGES", ":".join(folders))}


def fetcher() -> dict[str, str]:
    """The command by which the executable gets a hub model that is not in the cache."""
    command = shlex.join([sys.executable, str(Path(__file__).with_name("_fetch.py"))])
    return {"LOCKSTEP_FETCH": os.environ.get("LOCKSTEP_FETCH", command)}


def share_site_packages() -> None:
    os.environ.update(site_packages())


def _become(program: Path | str, *arguments: str) -> NoReturn:
    """Replaces this process, so that signals and the exit code need no passing on."""
    share_site_packages()
    os.environ.update(fetcher())
    # Python ignores these, and an ignored signal stays so across exec.
    for ignored in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execvp(program, [str(program), *arguments, *sys.argv[1:]])
    except OSError as error:
        print(f"error: cannot run {program}: {error.strerror}", file=sys.stderr)
        print("  Install lockstep again, on a file system that allows programs to run.", file=sys.stderr)
        sys.exit(2)
