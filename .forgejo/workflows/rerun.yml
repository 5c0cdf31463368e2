# Publish the cost of an earlier workflow run by hand. Copy this file to your own .forgejo/workflows.
# An earlier run's artifact can be read on Forgejo 16 and later.
name: Rerun run-cost

on:
  workflow_dispatch:
    inputs:
      run:
        description: Id or web address of the workflow run that uploaded the report or the logs
        type: string
        required: true
      pr:
        description: Number of the pull request
        type: number
        required: true
      artifact:
        description: Name of the artifact, such as run-cost-report
        type: string
        default: patchmill-sessions

jobs:
  publish:
    runs-on: docker
    container: node:24-bookworm # An older default image has Python 3.9, which is too old.
    timeout-minutes: 15
    steps:
      # Forgejo looks up a short name on its own action host, so this is the full URL.
      - uses: https://github.com/patchmill/run-cost@v1
        with:
          run-id: ${{ inputs.run }}
          pr: ${{ inputs.pr }}
          artifact: ${{ inputs.artifact }}
          fail-on: error
