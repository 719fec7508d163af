"""Models in Hugging Face's layout: shards, tied heads, and each way of being unusable."""

import ast
import json
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save_file

import shadergrad as sg
from shadergrad.llm.config import EMBEDDING, HEAD
from tests.llm.backends import only_on
from tests.llm.models import SMALL, random_weights, some_ids, write_folder, write_json, write_scripted
from tests.support import assert_close, assert_same, run_python, using

INDEX = "model.safetensors.index.json"


def logits(source, **settings):
    return sg.llm.load(source, **settings).logits(some_ids(5)).numpy()


def write_shards(folder):
    (write_folder(folder) / "model.safetensors").unlink()
    weights = random_weights(SMALL)
    places = {name: f"model-{index % 3 + 1:05}-of-00003.safetensors" for index, name in enumerate(weights)}
    for file in set(places.values()):
        save_file({name: x for name, x in weights.items() if places[name] == file}, folder / file)
    write_json(folder / INDEX, {"weight_map": places})
    return folder


@only_on("vulkan")
def test_shards_are_one_model_and_a_missing_one_is_named(any_backend, tmp_path):
    folder = write_shards(tmp_path / "shards")
    assert_same(logits(folder), logits(write_folder(tmp_path)))
    (folder / "model-00002-of-00003.safetensors").unlink()
    with pytest.raises(FileNotFoundError, match=r"model-00002-of-00003\.safetensors is missing"):
        sg.llm.load(folder)


@only_on("vulkan")
def test_a_tied_head_may_or_may_not_be_stored(any_backend, tmp_path):
    untied = random_weights(SMALL)
    both = untied | {HEAD: untied[EMBEDDING].copy()}
    expected, sizes = logits(write_folder(tmp_path, both)), set()
    for absent in (None, HEAD, EMBEDDING):
        write_folder(tmp_path, {name: x for name, x in both.items() if name != absent}, tie_word_embeddings=True)
        assert_close(logits(tmp_path), expected)
        sizes.add(sg.llm.load(tmp_path).nbytes)
    assert sizes == {sum(x.nbytes for x in both.values()) - both[HEAD].nbytes}
    assert_close(
        logits(write_folder(tmp_path, untied, tie_word_embeddings=True)), logits(write_folder(tmp_path, untied))
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gpt2"}, "architecture 'gpt2' is not supported"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "SequenceClassification.* is not a causal"),
        ({"rope_scaling": {"rope_type": "longrope"}}, "rotary type 'longrope' is not supported"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, "rotary type 'dynamic' is not supported"),
        ({"rope_scaling": {"type": "linear"}}, "factor is missing"),
        ({"rope_scaling": {"factor": 2}}, "no type of scaling"),
        ({"rope_parameters": {"llama_4_scaling_beta": 0.1}}, "llama_4_scaling_beta is not supported"),
        ({"rope_parameters": 5, "rope_scaling": {"type": "default"}}, "rope_parameters must be an object"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor is not supported"),
        ({"hidden_act": "gelu"}, "hidden_act = 'gelu' is not supported"),
        ({"final_logit_softcapping": 30}, "final_logit_softcapping = 30 is not supported"),
        ({"rope_interleaved": True}, "rope_interleaved"),
        ({"layer_types": ["linear_attention"] * 2}, "'linear_attention', which is not supported"),
        ({"quantization_config": {"quant_method": "awq"}}, "weight format 'awq'"),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"hidden_size": "32"}, "hidden_size must be an integer"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers must be an integer from 1 to 1,024"),
        ({"num_key_value_heads": 3}, "4 heads can't share the 3"),
        ({"num_hidden_layers": 1}, "model.layers.1.input_layernorm.weight has no place"),
        ({"intermediate_size": 65}, r"gate_proj.weight has shape \(64, 32\), and the settings say \(65, 32\)"),
        ({"attention_bias": True}, "q_proj.bias is missing"),
        ({"eos_token_id": "</s>"}, "eos_token_id must be a token id"),
    ],
)
def test_no_setting_is_ignored(tmp_path, changes, message):
    with pytest.raises(ValueError, match=message) as caught:
        sg.llm.load(write_folder(tmp_path, random_weights(SMALL), **changes))
    assert "\n" not in str(caught.value) and str(tmp_path) in str(caught.value)


@pytest.mark.parametrize(
    ("head", "settings", "message"),
    [
        (None, {}, "lm_head.weight is missing"),
        (np.zeros((96, 32), np.int8), {}, "weight format I8 of lm_head.weight"),
        (np.full((96, 32), 1e5, np.float32), {"dtype": "float16"}, "lm_head.weight has values beyond float16"),
        (np.full((96, 32), np.nan, np.float32), {"bits": 4}, "lm_head.weight .* must be finite"),
    ],
)
def test_an_unusable_weight_is_named(tmp_path, head, settings, message):
    weights = {name: x for name, x in (random_weights(SMALL) | {HEAD: head}).items() if x is not None}
    with pytest.raises(ValueError, match=message):
        sg.llm.load(write_folder(tmp_path, weights), **settings)


@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"])
@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_cut_file_is_named(tmp_path, file, share):
    content = (write_scripted(tmp_path) / file).read_bytes()
    (tmp_path / file).write_bytes(content[: int(share * len(content))])
    with pytest.raises(ValueError, match=f"{file} is (cut short|not whole JSON)"):
        sg.llm.load(tmp_path)


def test_near_misses_say_what_they_are(tmp_path):
    weights = write_folder(tmp_path) / "model.safetensors"
    with pytest.raises(ValueError, match="name its folder"):
        sg.llm.load(weights)
    weights.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    with pytest.raises(ValueError, match="Git LFS pointer"):
        sg.llm.load(tmp_path)
    weights.rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(FileNotFoundError, match=r"pytorch_model\.bin is a pickle"):
        sg.llm.load(tmp_path)
    write_json(tmp_path / INDEX, {"weight_map": {HEAD: "../model.safetensors"}})
    with pytest.raises(ValueError, match="must name files beside it"):
        sg.llm.load(tmp_path)
    (tmp_path / "config.json").unlink()
    with pytest.raises(FileNotFoundError, match=r"no config\.json"):
        sg.llm.load(tmp_path)


@pytest.mark.parametrize("source", ["", "model.gguf", "./models/llama", "models/llama.gguf", Path("owner/model")])
def test_a_missing_path_is_not_looked_for_on_the_hub(hub, source):
    with pytest.raises(FileNotFoundError, match="no file or folder"):
        sg.llm.load(source)
    assert not hub.asked


@pytest.mark.parametrize("settings", [{"bits": 3}, {"bits": "4"}, {"dtype": sg.int8}, {"context": 0}])
def test_bad_arguments_are_refused_before_any_download(hub, settings):
    with pytest.raises((TypeError, ValueError), match=f"load: {next(iter(settings))} must be"):
        sg.llm.load("owner/model", **settings)
    assert not hub.asked


def test_files_as_people_have_them(tmp_path):
    expected = logits(write_folder(tmp_path))
    weights = random_weights(SMALL) | {"model.layers.0.self_attn.rotary_emb.inv_freq": np.ones(4, np.float32)}
    folder = write_folder(tmp_path / "mödel [1]", weights)
    (folder / "modeling.py").write_text("raise SystemExit")
    settings = SMALL | {"auto_map": {"AutoModelForCausalLM": "modeling.Model"}, "rope_scaling": None}
    for encoding in ("utf-8-sig", "utf-16"):
        (folder / "config.json").write_text(json.dumps(settings), encoding=encoding)
        assert_same(logits(str(folder)), expected)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Stands in for the hub's client, with one sharded model."""

    class Hub:
        remote, cache, asked = write_shards(tmp_path / "remote"), tmp_path / "cache", []
        failure = None

        def download(self, repository, file, tqdm_class=None):
            self.asked.append(file)
            if not (self.remote / file).exists():
                raise huggingface_hub.errors.EntryNotFoundError(file)
            if tqdm_class:
                with tqdm_class(total=10) as bar:
                    bar.update(10)
            self.cache.mkdir(exist_ok=True)
            return shutil.copy(self.remote / file, self.cache)

        def info(self, repository, timeout):
            if self.failure:
                raise self.failure
            return huggingface_hub.ModelInfo(
                id=repository, siblings=[{"rfilename": x.name} for x in self.remote.iterdir()]
            )

        def cached(self, repository, file):
            return str(self.cache / file) if (self.cache / file).exists() else None

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", Hub().download)
    monkeypatch.setattr(huggingface_hub, "model_info", Hub().info)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", Hub().cached)
    return Hub


def test_a_hub_name_fetches_what_is_needed_and_reports_progress(hub):
    (hub.remote / "consolidated.safetensors").touch()
    steps = []
    assert_same(logits("owner/model", progress=lambda *step: steps.append(step)), logits(hub.remote))
    assert len(hub.asked) == 5 and ("downloading model-00003-of-00003.safetensors", 10, 10) in steps
    assert steps[-1][0] == "loading the weights" and steps[-1][1] == steps[-1][2]
    with pytest.raises(FileNotFoundError, match=r"owner/model/q4/a\.gguf is missing from the hub"):
        sg.llm.load("owner/model/q4/a.gguf")


def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(hub):
    write_json(hub.remote / "config.json", {"model_type": "gemma3"})
    with pytest.raises(ValueError, match="'gemma3' is not supported"):
        sg.llm.load("owner/model")
    assert hub.asked == ["config.json"]


def test_a_model_that_was_downloaded_loads_without_the_hub(hub):
    hub.failure = OSError("no route")
    with pytest.raises(FileNotFoundError, match=r"neither a path nor downloaded.*no route"):
        sg.llm.load("owner/model")
    shutil.copytree(hub.remote, hub.cache)
    assert_same(logits("owner/model"), logits(hub.remote))
    assert not hub.asked


def test_a_repository_of_gguf_files_lists_them(hub):
    for path in hub.remote.glob("*.safetensors"):
        path.rename(path.with_suffix(".gguf"))
    (hub.remote / "q4.gguf").touch()
    with pytest.raises(ValueError, match=r"as owner/model/FILE: model-00001-of-00003\.gguf, q4\.gguf$"):
        sg.llm.load("owner/model")


def test_a_model_or_a_cache_too_large_for_the_memory_limit(tmp_path):
    write_folder(tmp_path, vocab_size=8192, head_dim=512, max_position_embeddings=512)
    with using("webgpu"):
        sg.empty_cache()
        before = sg.stats().bytes_in_use
        with sg.options(memory_limit=before + 2**21), pytest.raises(MemoryError, match=r"too large for webgpu.*bits=4"):
            sg.llm.load(tmp_path)
        model = sg.llm.load(tmp_path)
        with sg.options(memory_limit=before + 2**23), pytest.raises(MemoryError, match="512 tokens takes 8 MiB"):
            next(model.generate([1]))


@pytest.mark.slow
def test_it_needs_neither_pytorch_nor_transformers(tmp_path):
    code = f"""
        import sys, shadergrad as sg
        sg.configure(device="cpu")
        print(list(sg.llm.load({str(write_scripted(tmp_path, *b"ab"))!r}).generate("a", max_tokens=1)))
        print([name for name in ("torch", "transformers", "huggingface_hub") if name in sys.modules])
    """
    assert run_python(code).stdout == "[Token(id=98, text='b')]\n[]\n"


def test_it_is_written_on_public_names():
    for path in Path(sg.llm.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for module in [node.module] if isinstance(node, ast.ImportFrom) else [x.name for x in node.names]:
                    assert not module.startswith("shadergrad.") or module.startswith("shadergrad.llm."), path
            elif isinstance(node, ast.Attribute):
                owner = ast.unparse(node.value)
                if owner in ("sg", "sg.nn", "sg.random"):
                    assert node.attr in (*eval(owner).__all__, "bfloat16"), path
                assert (
                    owner == "self"
                    or node.attr in ("_replace", "__module__", "__name__", "__init__", "__cause__")
                    or node.attr[0] != "_"
                ), path
