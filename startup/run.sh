#!/usr/bin/env bash
# The action's one step: run the launcher, and keep the job green if it cannot start or dies. Runs on bash 3.2.
set -u

startup=${BASH_SOURCE[0]%/*}
# shellcheck source=startup/find-python.sh
source "$startup/find-python.sh"

fail() {
  echo "status=failed" >>"${GITHUB_OUTPUT:-/dev/null}"
  local strict='^[[:space:]]*(error|any)[[:space:]]*$'
  shopt -s nocasematch
  if [[ ${RUN_COST_FAIL_ON:-} =~ $strict ]]; then exit 1; fi
  exit 0
}

if ! python=$(find_python); then
  echo "::warning::run-cost needs Python 3.10 or newer, and found none on PATH." \
    "Install it in an earlier step (actions/setup-python, or apt-get install python3), or use an image that has it."
  fail
fi

# -I -S: neither the checkout nor the runner's site-packages can supply a module. -B: no bytecode in the action's folder.
status=0
"$python" -I -S -B -X utf8 "$startup/launch.py" || status=$?

# launch.py names these statuses. A crashed interpreter exits with none of them.
case $status in
  100 | 101 | 102 | 103) exit $((status - 100)) ;;
  110) fail ;;
  *)
    echo "::warning::run-cost was killed or crashed (exit status $status)." \
      "Check that the runner has free memory and disk space, then run the job again."
    fail
    ;;
esac
