name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        id: oldest
        with:
          python-version: "3.10"
      - uses: actions/setup-python@v5
        id: complete
        with:
          python-version: "3.11"
      - uses: actions/setup-python@v5
        id: newest
        with:
          python-version: "3.x"
      - run: bash .ci/run
        env:
          OLDEST_PYTHON: ${{ steps.oldest.outputs.python-path }}
          COMPLETE_PYTHON: ${{ steps.complete.outputs.python-path }}
          NEWEST_PYTHON: ${{ steps.newest.outputs.python-path }}
