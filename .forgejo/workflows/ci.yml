name: CI

on:
  push:
    branches: [main]
  pull_request:

jobs:
  full:
    runs-on: docker
    container:
      image: node:24-bookworm
    timeout-minutes: 45
    steps:
      - uses: https://github.com/actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false

      - name: Report the example, while this image's Python still has no pip
        id: example
        uses: ./
        with:
          path: examples/pi-run
          dry-run: true
      - name: The example has a cost
        run: test -n "$COST"
        env:
          COST: ${{ steps.example.outputs.cost-usd }}

      - run: apt-get update -qq && apt-get install -qq python3-pip python3-venv
      - uses: https://github.com/mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          init-shell: none
      - run: .ci/run
