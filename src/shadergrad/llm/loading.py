"""`load`: from a name or a path to a model on the device."""

import os
from pathlib import Path
from typing import Any

import numpy as np

import shadergrad as sg
from shadergrad.llm.checkpoint import Checkpoint, Progress, upload
from shadergrad.llm.decoding import Decoder
from shadergrad.llm.folders import open_folder
from shadergrad.llm.gguf_files import open_gguf, part_names
from shadergrad.llm.model import Model
from shadergrad.llm.network import Network
from shadergrad.llm.sampling import require_count


def _float_type(dtype: Any) -> Any:
    for choice in (sg.float32, sg.float16, sg.bfloat16):
        if dtype is choice.type or str(dtype) == choice.name:
            return np.dtype(choice)
    raise TypeError(f"load: dtype must be float32, float16 or bfloat16, not {dtype!r:.40}")


def _open(source: str | os.PathLike[str], progress: Progress | None) -> Checkpoint:
    path = Path(source).expanduser()
    if source == "" or not path.exists():
        if not isinstance(source, str):
            raise FileNotFoundError(f"load: there is no file or folder {str(path)!r}")
        from shadergrad.llm.hub import fetch  # its client is slow to import

        path = fetch(source, progress)
    if not path.is_dir():
        return open_gguf(path)
    files = sorted({part_names(file.name)[0] for file in path.glob("*.gguf")})
    if not files or ((path / "config.json").exists() and any(path.glob("*.safetensors"))):
        return open_folder(path)
    if len(files) > 1:
        raise ValueError(f"the folder has several GGUF files, so name one: {', '.join(files)}")
    return open_gguf(path / files[0])


def model_from(
    checkpoint: Checkpoint, bits: int | None, dtype: Any, context: int | None, progress: Progress | None = None
) -> Model:
    device, dtype = sg.asarray(0).device, checkpoint.dtype if dtype is None else dtype
    weights = upload(checkpoint, bits, dtype, device, progress or (lambda *_: None))
    decoder = Decoder(Network(checkpoint.config, weights, dtype), context or checkpoint.config.context, device)
    return Model(decoder, checkpoint.tokenizer, checkpoint.end_ids)


def load(
    source: str | os.PathLike[str],
    *,
    bits: int | None = None,
    dtype: Any = None,
    context: int | None = None,
    progress: Progress | None = None,
) -> Model:
    """A model on the current device, from a hub name, a folder or a `.gguf` file.

    `bits` (4 or 8) packs the matrices that are stored with more; the head keeps at least 5. `dtype` is that of
    activations, the cache and unpacked weights. `context` is the most tokens held, by default the model's own length.
    `progress(step, done, total)` is called while it downloads and loads.

    >>> model = sg.llm.load("HuggingFaceTB/SmolLM2-135M-Instruct")
    >>> "".join(token.text for token in model.generate("The capital of France is", max_tokens=1))
    ' Paris'
    """
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"load: expected a name or a path, not a {type(source).__name__}")
    if bits is not None and (bits := require_count("load: bits", bits)) not in (4, 8):
        raise ValueError(f"load: bits must be 4, 8 or None, not {bits}")
    dtype = None if dtype is None else _float_type(dtype)
    context = None if context is None else require_count("load: context", context, 1)
    try:
        return model_from(_open(source, progress), bits, dtype, context, progress)
    except ValueError as error:
        raise ValueError(f"load: {os.fspath(source)}: {error}") from error.__cause__
