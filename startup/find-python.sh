# shellcheck shell=bash

# Print the path of the first Python 3.10+ on PATH. Each candidate is run, because a name proves nothing:
# it may be the Windows Store's stub, or a version manager's shim with no interpreter behind it.
find_python() {
  local probe='import sys; sys.version_info >= (3, 10) and sys.stdout.write(sys.executable)'
  local name candidate found
  for name in python3 python python3.14 python3.13 python3.12 python3.11 python3.10; do
    while IFS= read -r candidate; do
      if found=$("$candidate" -I -S -X utf8 -c "$probe" 2>/dev/null </dev/null) && [[ -n $found ]]; then
        printf '%s' "$found"
        return
      fi
    done <<<"$(type -ap "$name")"
  done
  return 1
}
