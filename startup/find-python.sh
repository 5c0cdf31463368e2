# shellcheck shell=bash

# Print the path of the first Python 3.10+ on PATH. If there is none, fail, and print the version of an older one.
# Each candidate is run, because a name proves nothing: it may be the Windows Store's stub, or a version manager's shim
# with no interpreter behind it.
find_python() {
  local probe='import sys
if sys.version_info >= (3, 10): sys.stdout.write(sys.executable)
else: sys.stdout.write("older %d.%d" % sys.version_info[:2])'
  local name candidate found older=''
  for name in python3 python python3.15 python3.14 python3.13 python3.12 python3.11 python3.10; do
    while IFS= read -r candidate; do
      found=$("$candidate" -I -S -X utf8 -c "$probe" 2>/dev/null </dev/null) || continue
      case $found in
        '') ;;
        'older '*) older=${older:-${found#older }} ;;
        *)
          printf '%s' "$found"
          return
          ;;
      esac
    done <<<"$(type -ap "$name")"
  done
  printf '%s' "$older"
  return 1
}
