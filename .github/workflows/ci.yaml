name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: .ci/run, without the vendors' manifests
    runs-on: ubuntu-24.04
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
          rustup default 1.95
      # Kubelets need root. The corpus is other people's files and is not in the repository, so its tests are skipped.
      - name: Run the checks
        run: sudo env "PATH=$PATH" "HOME=$HOME" .ci/run --without-corpus
      - name: Say what was left out
        if: always()
        run: echo "The tests on vendors' manifests did not run. See docs/internals/testing.md." >>"$GITHUB_STEP_SUMMARY"

  package:
    name: Install from the packages and from Git
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # Cargo cannot fetch from a shallow clone.
          fetch-depth: 0
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
      - run: cargo xtask package
