"""Why a file that failed to open is not what was asked for: people mix up the formats that models come in."""

import os
import re

HEAD_BYTES = 512

# By the start of a file. The first that matches wins.
_KINDS = (
    (rb"\Z", "empty"),
    (rb"version https://git-lfs", "a Git LFS pointer, not the data; fetch that with `git lfs pull`"),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html)", "a web page; download the raw file"),
    (
        rb"PK\x03\x04.{26}[^\0]*/(data\.pkl|data/|\.data/)|\x80.(\x95.{8})?\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19",
        "a PyTorch file; convert weights with `sg.save(path, torch.load(file))`, or a model with `torch.onnx.export`",
    ),
    (rb"PK\x03\x04.{26}[^\0]*\.npy", "a NumPy .npz archive, which `numpy.load` reads"),
    (rb"PK\x03\x04", "a zip archive"),
    (rb"\x93NUMPY", "a NumPy .npy array, which `numpy.load` reads"),
    (rb".{4}\0{4}\s*\{\s*[\"}]", "a safetensors file, which `sg.load` reads"),
    (rb"GGUF", "a GGUF file"),
    (rb"\x89HDF", "an HDF5 file, as Keras writes"),
    (rb".{4}TFL3", "a TensorFlow Lite model"),
    (rb".{4}ORTM", "a model in ONNX Runtime's own format"),
    (rb"\x1f\x8b\x08|\xfd7zXZ|\x28\xb5\x2f\xfd|BZh\d", "compressed; unpack it first"),
    (rb"\x89PNG|\xff\xd8\xff", "a picture"),
    (rb"\x80[\x02-\x05]", "a pickle"),
    (rb"\s*\{.*\"(weight_map|total_size)\"", "the index of a sharded checkpoint; open the files that it names"),
    (rb"(\xef\xbb\xbf)?\s*[{\[]\s*[\"\d\[-]", "JSON text"),
    (rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]", "an ONNX model, which `sg.onnx.load` reads"),
)


def other_kind(head: bytes, *expected: str) -> str | None:
    """What a file with this start is, to follow "it is". `None` if it is unknown, or has one of the expected words."""
    kind = next((kind for pattern, kind in _KINDS if re.match(pattern, head[:HEAD_BYTES], re.DOTALL)), None)
    return None if kind is None or any(word in kind for word in expected) else kind


def other_kind_at(path: str | os.PathLike[str], *expected: str) -> str | None:
    with open(path, "rb") as file:
        return other_kind(file.read(HEAD_BYTES), *expected)
