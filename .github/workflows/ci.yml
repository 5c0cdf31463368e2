name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  full:
    name: Tests against Gitea, act and Chromium; lint
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          init-shell: none
      - run: .ci/run

  matrix:
    name: Python ${{ matrix.python }} on ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    permissions:
      contents: read
      pull-requests: read
    steps:
      - name: Allow the sample logs' long paths
        if: runner.os == 'Windows'
        run: git config --global core.longpaths true
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: ${{ matrix.python }}

      - name: Report the example
        id: example
        uses: ./
        with:
          path: examples/pi-run
          dry-run: true
      - name: The example has a cost and a saved report
        run: |
          test -n "$COST"
          test -s "$REPORT"
          if [[ $GITHUB_EVENT_NAME == pull_request ]]; then test "$STATUS" = dry-run; fi
        env:
          COST: ${{ steps.example.outputs.cost-usd }}
          REPORT: ${{ steps.example.outputs.report-file }}
          STATUS: ${{ steps.example.outputs.status }}

      - name: Report a folder with no logs
        id: empty
        continue-on-error: true
        uses: ./
        with:
          path: startup/locks
          dry-run: true
          fail-on: error
      - name: That step failed
        run: test "$OUTCOME $STATUS" = "failure failed"
        env:
          OUTCOME: ${{ steps.empty.outcome }}
          STATUS: ${{ steps.empty.outputs.status }}

      - run: scripts/test
