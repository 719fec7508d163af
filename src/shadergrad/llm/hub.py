"""Models by name, through Hugging Face's client and its cache."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import constants, errors
from tqdm.auto import tqdm  # type: ignore[import-untyped]

from shadergrad.llm.checkpoint import Progress
from shadergrad.llm.folders import OPTIONAL_FILES, read_config, shard_names
from shadergrad.llm.gguf_files import part_names

_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*(?<!\.gguf))(/(?P<file>.+\.gguf))?", re.IGNORECASE)


def _bar_options(step: str, progress: Progress | None) -> dict[str, Any]:
    """Without `progress`, the client draws its own bars."""
    if progress is None:
        return {}
    report = progress

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False})

        def display(self, *_: Any, **__: Any) -> None:
            report(step, int(self.n), int(self.total or 0))

    return {"tqdm_class": Bar}


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except errors.GatedRepoError:
        raise PermissionError(
            f"load: {name} is gated: accept its licence on the hub, and run `hf auth login`"
        ) from None
    except errors.RepositoryNotFoundError:
        raise FileNotFoundError(f"load: {name} is neither a path nor a public model on the hub") from None
    except errors.LocalEntryNotFoundError as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise FileNotFoundError(f"load: {name} is neither a path nor downloaded, and the hub failed: {cause}") from None
    except errors.EntryNotFoundError:
        raise FileNotFoundError(f"load: {name} is missing from the hub") from None


def _download(repository: str, file: str, progress: Progress | None) -> Path:
    with _explained(f"{repository}/{file}"):
        return Path(huggingface_hub.hf_hub_download(repository, file, **_bar_options(f"downloading {file}", progress)))


def _downloaded(repository: str, cause: Exception) -> Path:
    """The folder from an earlier call, for when the hub gives no list of files."""
    config = huggingface_hub.try_to_load_from_cache(repository, "config.json")
    if isinstance(config, str):
        return Path(config).parent
    with _explained(repository):
        raise cause if isinstance(cause, errors.RepositoryNotFoundError) else errors.LocalEntryNotFoundError(str(cause))


def _download_folder(repository: str, files: list[str], progress: Progress | None) -> Path:
    """File by file, since mirrors may lack the listing that `snapshot_download` asks for. The weights come last."""
    packed = sorted({part_names(file)[0] for file in files if file.lower().endswith(".gguf")})
    if packed and not ("config.json" in files and any(file.endswith(".safetensors") for file in files)):
        raise ValueError(f"name one of its GGUF files, as {repository}/FILE: {', '.join(packed)}")
    folder = _download(repository, "config.json", progress).parent
    read_config(folder)  # an unsupported model is refused before more is fetched
    for file in OPTIONAL_FILES:
        if file in files:
            _download(repository, file, progress)
    for shard in shard_names(folder):
        _download(repository, shard, progress)
    return folder


def fetch(name: str, progress: Progress | None) -> Path:
    """The folder of "owner/model", or the file of "owner/model/file.gguf"."""
    if not (match := _NAME.fullmatch(name)):
        raise FileNotFoundError(f"load: there is no file or folder {name!r}, and a hub name has the form owner/model")
    repository = match["repository"]
    if match["file"]:
        first, *_ = (_download(repository, part, progress) for part in part_names(match["file"]))
        return first
    try:
        siblings = huggingface_hub.model_info(repository, timeout=constants.HF_HUB_ETAG_TIMEOUT).siblings
    except Exception as error:  # a failed connection's type depends on the client's version
        return _downloaded(repository, error)
    return _download_folder(repository, [sibling.rfilename for sibling in siblings or ()], progress)
