name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    # The tests are written against Debian's BOINC client, PoCL and Wine. Those with a real client
    # run it as another user in a network namespace, which takes a privileged root.
    container:
      image: rust:1.95-bookworm
      options: --privileged --init
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add clippy rustfmt
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      # The recordings of real pulsars are not in the repository. With CI set, the tests that need
      # them would fail; without it they say that they were skipped.
      - run: env -u CI tests/run.sh
