# What the scripts in this folder share. They keep what they install in $environments.
set -euo pipefail
checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
environments=${TREADLE_ENVIRONMENTS:-$HOME/.cache/treadle-platforms}

install_packages() {
    dpkg -s "$@" >/dev/null 2>&1 && return
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

uv() {
    python3 "$checkout/with-uv" --help >/dev/null # This fetches uv if it is missing.
    PATH=$PATH:$checkout/.uv/bin command uv --directory "$checkout" "$@"
}

# fetch_python VERSION linux-64|win-64 FOLDER
fetch_python() {
    uv run --quiet --no-project --isolated --with 'py-rattler==0.28.*' python .ci/fetch_python.py "$@"
}

# Go into a new copy of the checkout at this path, in which nothing is installed.
enter_fresh_copy() {
    rm -rf "$1"
    mkdir -p "$1"
    tar -C "$checkout" -c --exclude={.git,.uv,.venv,./out,'.*_cache',__pycache__} . | tar -C "$1" -x
    cd "$1"
}

# Run the README's first command with this Python.
run_first_command() {
    local words
    read -ra words < <(grep -m 1 '^python3 with-uv' README.md)
    UV_PYTHON_DOWNLOADS=never "$1" "${words[@]:1}"
    test -s out/ripple.usdc
}

# The examples must have the bits that they have here, when this command is their Python.
compare_examples() {
    local here there
    here=$(cd "$checkout" && python3 with-uv python .ci/example_digests.py)
    there=$("$@" .ci/example_digests.py)
    diff <(echo "$here") <(echo "$there")
    echo "$(wc -l <<<"$there") examples have the same bits."
}
