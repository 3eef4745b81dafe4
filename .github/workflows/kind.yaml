name: kind

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  install:
    name: Kubernetes ${{ matrix.kubernetes }}
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        # The oldest and the newest in e2e/clusters/kind.py. metrics-server 0.8 needs 1.31.
        kubernetes: ["1.31", "1.34"]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the suite upgrades from the last release, which it takes from the history
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install Prometheus, for the dashboard's queries
        run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends prometheus
      - run: make e2e-kind KUBERNETES=${{ matrix.kubernetes }}
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: kind-logs-${{ matrix.kubernetes }}
          path: build/kind-logs
