"""Reading a GGUF file's facts, and making one from a Llama-architecture safetensors folder."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal

from jiuwen_bus.errors import UsageError


class Facts(NamedTuple):
    parameters: int
    window: int
    has_tools: bool


def describe(path: Path) -> Facts:
    try:
        reader = gguf.GGUFReader(path)
        fields = reader.fields
        window = fields[f"{fields['general.architecture'].contents()}.context_length"].contents()
    except (ValueError, KeyError, IndexError) as error:
        raise UsageError("model_setup.not_gguf", path=path, cause=error) from error
    template, parts = fields.get("tokenizer.chat_template"), fields.get("split.count")
    parameters = sum(int(tensor.n_elements) for tensor in reader.tensors) * (max(1, parts.contents()) if parts else 1)
    return Facts(parameters, window, template is not None and "tools" in template.contents())


def convert(folder: Path, target: Path) -> None:
    """Write the weights at 8 bits each."""
    config, tokenizer = _json(folder / "config.json"), _json(folder / "tokenizer.json")
    splitter = json.dumps(tokenizer.get("pre_tokenizer"))
    if config.get("model_type") != "llama" or config.get("rope_scaling") or "ByteLevel" not in splitter:
        raise UsageError("model_setup.not_convertible")
    writer = gguf.GGUFWriter(target, "llama", use_temp_file=True)
    heads, layers = config["num_attention_heads"], config["num_hidden_layers"]
    shared_heads = config.get("num_key_value_heads", heads)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_head_count_kv(shared_heads)
    writer.add_rope_freq_base(config.get("rope_theta", 10_000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    _add_vocabulary(writer, tokenizer, config["vocab_size"])
    writer.add_tokenizer_pre("smollm" if "Digits" in splitter else "llama-bpe" if "Split" in splitter else "gpt-2")
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for file in sorted(folder.glob("model*.safetensors")):
        with SafetensorsLocal(file) as tensors:
            for name, tensor in tensors.items():
                if not (new_name := names.get_name(name, try_suffixes=(".weight", ".bias"))):
                    continue
                weights = _floats(tensor.mmap_bytes(), tensor.dtype).reshape(tensor.shape)
                if "q_proj" in name or "k_proj" in name:  # llama.cpp pairs neighbours for its rotation, not halves
                    count = heads if "q_proj" in name else shared_heads
                    weights = weights.reshape(count, 2, -1, *weights.shape[1:]).swapaxes(1, 2).reshape(weights.shape)
                if weights.ndim == 2 and weights.shape[1] % 32 == 0:
                    kind = gguf.GGMLQuantizationType.Q8_0
                    writer.add_tensor(new_name, gguf.quantize(weights, kind), raw_dtype=kind)
                else:
                    writer.add_tensor(new_name, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _json(path: Path) -> Any:
    if not path.exists():
        raise UsageError("model_setup.file_missing", name=path.name)
    return json.loads(path.read_bytes())


def _add_vocabulary(writer: gguf.GGUFWriter, tokenizer: Any, size: int) -> None:
    tokens = [(f"[PAD{number}]", gguf.TokenType.UNUSED) for number in range(size)]
    for text, number in tokenizer["model"]["vocab"].items():
        tokens[number] = (text, gguf.TokenType.NORMAL)
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = (
            added["content"],
            gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED,
        )
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])


def _floats(raw: np.ndarray, dtype: str) -> np.ndarray:
    if dtype == "BF16":  # the upper half of a float32
        return (raw.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return raw.view({"F16": np.float16, "F32": np.float32}[dtype]).astype(np.float32)
