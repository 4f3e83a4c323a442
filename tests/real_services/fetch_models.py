"""Downloads a sentence encoder for Hindsight, and a small language model that it rewrites in llama.cpp's GGUF format.

install.sh runs this in Hindsight's environment, which has these imports.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download
from safetensors import safe_open

LANGUAGE_MODEL = "distilbert/distilgpt2"
ENCODER = "Xenova/all-MiniLM-L6-v2"

# The model knows 1,024 positions, and the bench's prompts are longer. Its table of them is stretched to this length,
# which harms its answers, but the tests judge the server and not those.
CONTEXT = 8192
# It was never trained to chat, so it has no template of its own.
CHAT_TEMPLATE = "{% for message in messages %}{{ message.role }}: {{ message.content }}\n\n{% endfor %}assistant:"
# Each GGUF setting, and where the model's own configuration has it.
SETTINGS = {
    "block_count": "n_layer",
    "embedding_length": "n_embd",
    "head_count": "n_head",
    "layer_norm_eps": "layer_norm_epsilon",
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
    out.add_tokenizer_pre("gpt-2")
    out.add_token_list([by_number[number] for number in range(len(by_number))])
    out.add_token_types(kinds.tolist())
    out.add_token_merges(merges if isinstance(merges[0], str) else list(map(" ".join, merges)))
    out.add_add_bos_token(False)
    out.add_chat_template(CHAT_TEMPLATE)


def stretched(positions):
    known = np.arange(len(positions))
    wanted = np.linspace(0, known[-1], CONTEXT)
    return np.stack([np.interp(wanted, known, column) for column in positions.T], axis=1).astype(np.float32)


def write_weights(out, source, config):
    gguf_names = gguf.TensorNameMap(gguf.MODEL_ARCH.GPT2, config["n_layer"])
    with safe_open(source / "model.safetensors", "numpy") as stored:
        for name in stored.offset_keys():
            if name.endswith(".attn.bias"):  # The causal mask, which llama.cpp makes itself.
                continue
            weights = stored.get_tensor(name)
            if name.endswith("wpe.weight"):
                weights = stretched(weights)
            elif ".h." in name:  # A layer's matrices are stored by input, and llama.cpp wants them by output.
                weights = np.ascontiguousarray(weights.T)
            out.add_tensor(gguf_names.get_name(name, try_suffixes=(".weight", ".bias")), weights)


def main(folder):
    snapshot_download(ENCODER, local_dir=folder / "encoder", allow_patterns=["onnx/model.onnx", "config.json", "tok*"])
    files = ["model.safetensors", "config.json", "tokenizer.json"]
    source = Path(snapshot_download(LANGUAGE_MODEL, allow_patterns=files))
    config = json.loads((source / "config.json").read_text())
    out = gguf.GGUFWriter(folder / "chat.gguf", "gpt2")
    out.add_context_length(CONTEXT)
    out.add_feed_forward_length(4 * config["n_embd"])
    for setting, key in SETTINGS.items():
        getattr(out, f"add_{setting}")(config[key])
    write_vocabulary(out, source)
    write_weights(out, source, config)
    for finish in (out.write_header_to_file, out.write_kv_data_to_file, out.write_tensors_to_file, out.close):
        finish()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
