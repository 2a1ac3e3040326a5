name: Platforms

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  everything:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run

  platform:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, windows-2025, macos-15]
        python: ["3.11", "3.12", "3.13", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      UV_PYTHON: ${{ matrix.python }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: The README's first command
        run: python with-uv treadle run example:ripple --frames 1-48 --save out.geometry=out/ripple.usdc
      - name: Every example
        run: python with-uv --no-default-groups python .ci/example_digests.py >digests.txt
      - uses: actions/upload-artifact@v4
        with:
          name: digests-${{ matrix.os }}-${{ matrix.python }}
          path: digests.txt
      - name: Kernels, bakes and the host protocol
        run: >-
          python with-uv --no-default-groups --group test pytest -p no:pytest-qt
          tests/kernel/{base/test_{files,stacks},types/test_value_types,runtime/test_launch}.py
          tests/kernel/builtins/test_{atomics,printing,transcendentals}.py
          tests/extension/{bake,hosts} tests/stored tests/blender/test_host_side.py

  same-bits:
    needs: platform
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v4
      - run: diff --from-file digests-ubuntu-24.04-3.11/digests.txt digests-*/digests.txt
