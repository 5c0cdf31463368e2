name: Release

on:
  workflow_dispatch:
    inputs:
      version:
        description: The version to release, such as 1.2.0
        required: true

permissions:
  contents: read

concurrency:
  group: release

env:
  VERSION: ${{ inputs.version }}

jobs:
  check:
    name: Check the version, changelog and locks
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - name: Release only from main
        run: test "$GITHUB_REF" = refs/heads/main
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: pipx install uv
      - run: scripts/check-release "$VERSION"

  ci:
    name: CI
    needs: check
    uses: ./.github/workflows/ci.yml
    permissions:
      contents: read
      pull-requests: read

  tag:
    name: Tag the release and move its major tag
    needs: ci
    environment: release
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: true # for the push
          # GitHub may refuse the job's own token a tag that moves across a change to a workflow.
          token: ${{ secrets.RELEASE_TOKEN || github.token }}
      - run: scripts/tag-release "$VERSION"
