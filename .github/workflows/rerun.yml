# Publish the cost of an earlier workflow run by hand. Copy this file to your own .github/workflows.
name: Rerun run-cost

on:
  workflow_dispatch:
    inputs:
      run:
        description: Id or web address of the workflow run that uploaded the logs
        required: true
      pr:
        description: Number of the pull request
        type: number
        required: true

permissions:
  actions: read
  pull-requests: write

# A description cannot be edited atomically, so edits of one pull request take turns.
concurrency:
  group: run-cost-${{ inputs.pr }}

jobs:
  publish:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: patchmill/run-cost@v1
        with:
          run-id: ${{ inputs.run }}
          pr: ${{ inputs.pr }}
          fail-on: error
