name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq --no-install-recommends prometheus shellcheck
      - run: make lint test-alerts
      - run: cargo check --locked
      - run: make test test-package demo
      - run: make test-browser CHROMIUM=google-chrome

  # The release image, from the Dockerfile's own builder, on kind.
  node:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: helm/kind-action@v1
        with:
          cluster_name: muster
          version: v0.31.0
          node_image: kindest/node:v1.34.3
      - run: make test-node CONTEXT=kind-muster
