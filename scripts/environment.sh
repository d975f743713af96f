# Sourced by the other scripts: enters the checkout and provides `use_environment`.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# use_environment [EXTRA]: put .venv on the PATH, with fastreg and that extra installed in it.
use_environment() {
    local extra="${1:-}"
    local stamp=".venv/installed-${extra:-plain}"
    [ -x .venv/bin/pip ] || "${PYTHON:-python3}" -m venv .venv
    if ! cmp -s pyproject.toml "$stamp"; then
        echo "Installing fastreg into .venv ..." >&2
        .venv/bin/pip install --quiet --editable ".${extra:+[$extra]}" >&2
        cp pyproject.toml "$stamp"
    fi
    export PATH="$PWD/.venv/bin:$PATH"
}
