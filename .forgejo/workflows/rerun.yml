# Publish the cost of an earlier workflow run by hand. Copy this file to your own .forgejo/workflows.
# An earlier run's artifact can be read on Forgejo 16 and later.
name: Rerun run-cost

on:
  workflow_dispatch:
    inputs:
      run:
        description: Id or web address of the workflow run that uploaded the logs
        type: string
        required: true
      pr:
        description: Number of the pull request
        type: number
        required: true

# A description cannot be edited atomically, so edits of one pull request take turns.
concurrency:
  group: run-cost-${{ inputs.pr }}
  cancel-in-progress: false

jobs:
  publish:
    runs-on: docker
    timeout-minutes: 15
    steps:
      # Forgejo looks up a short name on its own action host, so this is the full URL.
      - uses: https://github.com/patchmill/run-cost@v1
        with:
          run-id: ${{ inputs.run }}
          pr: ${{ inputs.pr }}
          fail-on: error
