"""The download of scripts/fetch-model. Repositories hold their weights in several formats, and this takes one."""

import sys
from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import HfApi, snapshot_download

WEIGHTS = ["model.safetensors", "model.safetensors.index.json", "model-*.safetensors"]
DESCRIPTION = ["config.json", "vocab.json", "merges.txt", "tokenizer.json", "tokenizer_config.json"]
DESCRIPTION += ["special_tokens_map.json", "added_tokens.json", "chat_template.jinja", "vocab.txt"]
DESCRIPTION += ["additional_chat_templates/*.jinja", "generation_config.json"]
DESCRIPTION += ["preprocessor_config.json", "columns.json", "nodes.txt"]


def matching(files: list[str], patterns: list[str]) -> list[str]:
    return [file for file in files if any(fnmatch(file, pattern) for pattern in patterns)]


def downloaded_commit(folder: Path, name: str) -> str | None:
    """The commit that the client took the file from, unless it is from elsewhere or has been changed since."""
    file, record = folder / name, folder / ".cache/huggingface/download" / f"{name}.metadata"
    if (
        file.is_symlink()
        or not file.exists()
        or not record.exists()
        or file.stat().st_mtime > record.stat().st_mtime + 1
    ):
        return None
    return record.read_text().partition("\n")[0]


def fetch(name: str, folder: Path) -> str | None:
    """Returns what went wrong, if anything did."""
    # Without the hub, snapshot_download passes off whatever the folder holds as the model. These calls fail instead.
    commit = HfApi().model_info(name).sha
    wanted = matching(HfApi().list_repo_files(name, revision=commit), WEIGHTS + DESCRIPTION)
    if not matching(wanted, WEIGHTS):
        return f"{name} has no model.safetensors.\n  Load it in PyTorch, and save it in that format."

    for file in matching(sorted(path.name for path in folder.glob("*")), WEIGHTS + DESCRIPTION):
        if file not in wanted:
            return f"{folder / file} is no part of {name}, but would be read with it.\n  Choose another folder."
        if not downloaded_commit(folder, file):
            return f"{folder / file} is not as it was downloaded, and would be overwritten.\n  Choose another folder."

    snapshot_download(name, revision=commit, local_dir=folder, allow_patterns=wanted)
    if missing := [file for file in wanted if downloaded_commit(folder, file) != commit]:
        return f"cannot download {name}: the hub did not send {', '.join(missing)}.\n  Run this again."
    return None


if __name__ == "__main__":
    try:
        failure = fetch(sys.argv[1], Path(sys.argv[2]))
    except Exception as problem:  # The client's errors have no common base.
        failure = f"cannot download {sys.argv[1]}: {problem}"
    if failure:
        print(f"error: {failure}", file=sys.stderr)
        sys.exit(2)
    print(f'{sys.argv[1]} is in {sys.argv[2]}. Give that folder as "model.init_from".')
