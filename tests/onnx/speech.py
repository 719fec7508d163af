"""Whisper-tiny and Kokoro, beside ONNX Runtime on the CPU. Kokoro speaks the words that Whisper then hears.

python -m tests.onnx.speech [--voice FILE] [BACKEND ...]
"""

import argparse

import numpy as np
from scipy import signal

import shadergrad as sg
from tests.onnx.building import results, runtime
from tests.onnx.decoders import Shape, cache_names
from tests.support import BACKENDS, using

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
WHISPER = Shape(4, 384, 6, 6, 1536, 51865, 448)
PHONEMES = [50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4]  # "Hello world."


def spoken(voice):
    """It must be a real voice. With a made-up style, a change of 1e-7 in it gives other audio in any runtime."""
    style = np.fromfile(voice, np.float32).reshape(-1, 1, 256)[len(PHONEMES)]
    return {"input_ids": np.int64([[0, *PHONEMES, 0]]), "style": style, "speed": np.float32([1])}


def distance(audio, plain):
    """The mean difference of two spectrograms in dB, down to 60 dB below the second one's peak."""
    a, b = (np.abs(signal.stft(x, nperseg=1024)[2]) for x in (audio, plain))
    frames, floor = min(a.shape[1], b.shape[1]), b.max() / 1000
    return np.abs(20 * np.log10((a[:, :frames] + floor) / (b[:, :frames] + floor))).mean()


def ours(proto):
    model = sg.onnx.load(proto)
    return lambda feeds: list(model.run(feeds).values())


def greedy_logits(prepare, encoder, decoder, shape, features, ids):
    """Yields the logits of each next token. `prepare` gives a model's function from feeds to a list of outputs."""
    names = [output.name for output in encoder.graph.output]
    heard, step = dict(zip(names, prepare(encoder)({"features": features}), strict=True)), prepare(decoder)
    past = [np.zeros((1, shape.heads, 0, shape.head), np.float32)] * (2 * shape.layers)
    while True:
        logits, *past = step({"input_ids": np.int64([ids])} | dict(zip(cache_names(shape), past, strict=True)) | heard)
        yield (last := np.asarray(logits)[0, -1])
        ids = [last.argmax()]


def listener(audio):
    """A function from `prepare` to the tokens that Whisper writes for Kokoro's audio."""
    import transformers

    from tests.onnx import exports

    name, start = "openai/whisper-tiny", ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    models = exports.whisper(transformers.WhisperForConditionalGeneration.from_pretrained(name), WHISPER)
    processor = transformers.WhisperProcessor.from_pretrained(name)
    features = processor(signal.resample_poly(audio, 2, 3), sampling_rate=16_000, return_tensors="np").input_features
    tokenizer = processor.tokenizer

    def listen(prepare):
        steps, ids = greedy_logits(prepare, *models, WHISPER, features, tokenizer.convert_tokens_to_ids(start)), []
        while len(ids) < 20 and tokenizer.eos_token_id not in ids:
            ids.append(int(next(steps).argmax()))
        return tokenizer.convert_ids_to_tokens(ids)

    return listen


def main():
    from huggingface_hub import hf_hub_download

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("backends", nargs="*", metavar="BACKEND", default=BACKENDS)
    parser.add_argument("--voice", help="one of Kokoro's voice files; af_heart.bin is downloaded by default")
    arguments = parser.parse_args()
    feeds = spoken(arguments.voice or hf_hub_download(KOKORO, "voices/af_heart.bin"))
    plain, quantised = (hf_hub_download(KOKORO, f"onnx/{name}.onnx") for name in ("model", "model_quantized"))
    expected = runtime(plain)(feeds)[0][0]
    listen = listener(expected)
    print(f"ONNX Runtime: Whisper writes {listen(runtime)}")
    print(f"ONNX Runtime: quantised Kokoro is {distance(runtime(quantised)(feeds)[0][0], expected):.2f} dB away")
    for backend in arguments.backends:
        with using(backend):
            print(f"{backend}: Kokoro's correlation is {np.corrcoef(results(plain, feeds)[0][0], expected)[0, 1]:.4f}")
            print(f"{backend}: quantised Kokoro is {distance(results(quantised, feeds)[0][0], expected):.2f} dB away")
            print(f"{backend}: Whisper writes {listen(ours)}")


if __name__ == "__main__":
    main()
