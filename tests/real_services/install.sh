#!/usr/bin/env bash
# Installs llama.cpp, Hindsight with its database, three memories that need no adapter, and two small models into
# the folder given. It takes about 5 GB.
set -euo pipefail
folder=$1
here=$(cd "$(dirname "$0")" && pwd)
stamp=$(cat "$here/install.sh" "$here/fetch_models.py" | cksum)
[ "$(cat "$folder/installed" 2>/dev/null)" != "$stamp" ] || exit 0

command -v micromamba >/dev/null || { echo "The real servers are installed with micromamba, which is not on PATH." >&2; exit 1; }
command -v npm >/dev/null || { echo "One of the real servers is installed with npm, which is not on PATH." >&2; exit 1; }
echo "Installing the real servers into $folder. This takes a few minutes, once." >&2
mkdir -p "$folder"
micromamba create --yes --quiet --prefix "$folder/programs" --channel conda-forge 'llama.cpp=*=cpu*' postgresql pgvector

# Hindsight's dependencies clash with the bench's, so it gets an environment of its own.
"${PYTHON:-python3}" -m venv "$folder/python"
# pip takes minutes to settle their versions, and uv seconds.
"$folder/python/bin/pip" --disable-pip-version-check install --quiet uv
"$folder/python/bin/uv" pip install --quiet --no-cache --python "$folder/python/bin/python" \
  'hindsight-api-slim[embedded-db,local-onnx]==1.2.0' 'openai<3' gguf safetensors huggingface_hub
uv_install() {
  "$folder/python/bin/uv" pip install --quiet --no-cache --python "$1/bin/python" "${@:2}"
}
"${PYTHON:-python3}" -m venv --without-pip "$folder/tam"
uv_install "$folder/tam" 'total-agent-memory==14.9.*'
micromamba create --yes --quiet --prefix "$folder/basic-memory" --channel conda-forge python=3.12
uv_install "$folder/basic-memory" 'basic-memory==0.24.*'
npm install --silent --no-audit --no-fund --prefix "$folder/npm" @modelcontextprotocol/server-memory@2026.8.31
"$folder/python/bin/python" "$here/fetch_models.py" "$folder"
"$folder/programs/bin/llama-quantize" "$folder/chat.gguf" "$folder/chat-q8.gguf" Q8_0 >/dev/null 2>&1
echo "$stamp" > "$folder/installed"
