#!/usr/bin/env bash
# Start an action, and keep the job green if it cannot start or dies. Runs on bash 3.2.
# The argument is the action's module in runcost_action.app.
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

# A pull request or an agent can put any program in the workspace, and this step holds a token.
drop_workspace_from_path() {
  local workspace=${GITHUB_WORKSPACE:-$PWD} folders folder parent kept=''
  IFS=: read -ra folders <<<"$PATH"
  for folder in ${folders[@]+"${folders[@]}"}; do
    [[ $folder == /* ]] || continue
    parent=$folder
    while [[ $parent && ! $parent -ef $workspace ]]; do parent=${parent%/*}; done
    if [[ -z $parent ]]; then kept=${kept:+$kept:}$folder; fi
  done
  PATH=${kept:-/dev/null} # An empty PATH would mean the current folder.
}

# How to get a new enough Python on this image. The argument is the version of the older one that it has, if any.
python_remedy() {
  local release=''
  if [[ -r /etc/os-release ]]; then release=$(</etc/os-release); fi
  if type -P dnf >/dev/null; then
    echo "Run 'dnf install -y python3.12' in an earlier step."
  elif [[ -z $1 ]] && type -P apk >/dev/null; then
    echo "Run 'apk add python3' in an earlier step."
  elif [[ -z $1 && ! $release =~ buster|bullseye|bionic|focal ]] && type -P apt-get >/dev/null; then
    echo "Run 'apt-get update && apt-get install -y python3 python3-pip' in an earlier step."
  else
    echo "Give the job a newer image, such as 'container: node:24-bookworm'." \
      "Outside a container, add actions/setup-python before this step."
  fi
}

drop_workspace_from_path
export NoDefaultCurrentDirectoryInExePath=1 # Windows would look for programs in the current folder first.

if ! python=$(find_python); then
  found=${python:+only Python $python}
  echo "::warning::run-cost needs Python 3.10 or newer, and found ${found:-none} outside the workspace." \
    "$(python_remedy "$python")"
  fail
fi

# -I -S: neither the checkout nor the runner's site-packages can supply a module. -B: no bytecode in the action's folder.
status=0
"$python" -I -S -B -X utf8 "$startup/launch.py" "${1:-action}" || status=$?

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
