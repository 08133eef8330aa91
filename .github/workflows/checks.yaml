name: Checks

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        run: [.ci/run, make test KUBE=1.30, make e2e]
    steps:
      - uses: actions/checkout@v6
        with:
          # `cargo install --git` cannot fetch from a shallow clone.
          fetch-depth: 0
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - uses: actions/cache@v5
        with:
          path: |
            ~/.cache/holdfast
            ~/.cargo/registry
            target
          key: checks-${{ strategy.job-index }}-${{ hashFiles('Cargo.lock', 'scripts/tool') }}
      - run: ${{ matrix.run }}
