"""Downloads a sentence encoder for Hindsight, and a small chat model that it rewrites in llama.cpp's GGUF format.

install.sh runs this in Hindsight's environment, which has these imports.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (NumPy can read bfloat16 only once this is loaded.)
import numpy as np
from huggingface_hub import snapshot_download
from safetensors import safe_open

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENCODER = "Xenova/all-MiniLM-L6-v2"

# Each GGUF setting, and where the model's own configuration has it.
SETTINGS = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "head_count": "num_attention_heads",
    "head_count_kv": "num_key_value_heads",
    "layer_norm_rms_eps": "rms_norm_eps",
    "rope_freq_base": "rope_theta",
    "bos_token_id": "bos_token_id",
    "eos_token_id": "eos_token_id",
}


def write_vocabulary(out, source):
    described = json.loads((source / "tokenizer.json").read_text())
    by_number = {number: token for token, number in described["model"]["vocab"].items()}
    kinds = np.full(len(by_number), gguf.TokenType.NORMAL)
    kinds[[token["id"] for token in described["added_tokens"]]] = gguf.TokenType.CONTROL
    merges = described["model"]["merges"]
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list([by_number[number] for number in range(len(by_number))])
    out.add_token_types(kinds.tolist())
    out.add_token_merges(merges if isinstance(merges[0], str) else list(map(" ".join, merges)))
    out.add_add_bos_token(False)
    out.add_chat_template(json.loads((source / "tokenizer_config.json").read_text())["chat_template"])


def write_weights(out, source, config):
    head_size = config["hidden_size"] // config["num_attention_heads"]
    # A head's rows are stored as two rotary halves. llama.cpp wants them taken in turns: 0, half, 1, half + 1...
    in_turns = np.arange(head_size).reshape(2, -1).T.ravel()
    gguf_names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with safe_open(source / "model.safetensors", "numpy") as stored:
        for name in stored.offset_keys():
            weights = stored.get_tensor(name).astype(np.float32)
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                weights = np.vstack([head[in_turns] for head in np.split(weights, len(weights) // head_size)])
            # Kept in single precision, because a portable build of llama.cpp converts half precision slowly.
            out.add_tensor(f"{gguf_names[name.removesuffix('.weight')]}.weight", weights)


def main(folder):
    snapshot_download(ENCODER, local_dir=folder / "encoder", allow_patterns=["onnx/model.onnx", "config.json", "tok*"])
    source = Path(snapshot_download(CHAT_MODEL, allow_patterns=["model.safetensors", "config.json", "tok*.json"]))
    config = json.loads((source / "config.json").read_text())
    out = gguf.GGUFWriter(folder / "chat.gguf", "llama")
    for setting, key in SETTINGS.items():
        getattr(out, f"add_{setting}")(config[key])
    write_vocabulary(out, source)
    write_weights(out, source, config)
    for finish in (out.write_header_to_file, out.write_kv_data_to_file, out.write_tensors_to_file, out.close):
        finish()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
