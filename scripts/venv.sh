# shellcheck shell=bash
# The checkout's .venv, for the scripts that need one. They set $root first.
: "${root:?}"

# shellcheck source=startup/find-python.sh
source "$root/startup/find-python.sh"

# use_venv NAME PIP_ARGUMENT...: put .venv on PATH, after installing the arguments if pyproject.toml has changed since.
use_venv() {
  local venv=$root/.venv name=$1 python state
  shift
  PATH=$venv/bin:$venv/Scripts:$PATH
  # A venv holds absolute paths, so one that was moved or copied is made again.
  if [[ ! -f $venv/checkout || $(<"$venv/checkout") != "$root" ]]; then
    python=$(find_python) || { echo "This needs Python 3.10 or newer on PATH." >&2; return 1; }
    echo "Setting up $venv" >&2
    "$python" -I -m venv --clear "$venv" >&2
    venv_pip 'pip>=25.1' # the first with dependency groups
    echo "$root" >"$venv/checkout"
  fi
  state=$venv/$name.installed
  if [[ ! -f $state || $(<"$state") != "$(<"$root/pyproject.toml")" ]]; then
    echo "Installing the $name dependencies" >&2
    venv_pip "$@"
    cp "$root/pyproject.toml" "$state"
  fi
}

venv_pip() {
  (cd "$root" && python -I -m pip install --quiet --no-user --prefer-binary --disable-pip-version-check "$@") >&2
}
