"""Fetches a model into Hugging Face's cache. The executable runs this file, by LOCKSTEP_FETCH, when it misses one.

Its arguments are the name, the revision, and the patterns of the files. The executable then looks for itself.
"""

import sys


def fetch(name: str, revision: str, *patterns: str) -> str | None:
    """Returns why it could not."""
    try:
        from huggingface_hub import constants, snapshot_download
    except ImportError:
        return "lockstep fetches models itself after `pip install 'lockstep-ddp[hub]'`."
    if constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set."
    print(f"Fetching {name} from the Hugging Face hub.", flush=True)
    try:
        snapshot_download(name, revision=revision, allow_patterns=list(patterns))
    except Exception as problem:  # The client's errors have no common base.
        return str(problem).strip().replace("\n", "\n  ")
    return None


if __name__ == "__main__":
    try:
        if failure := fetch(*sys.argv[1:]):
            print(f"warning: did not fetch {sys.argv[1]}: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
