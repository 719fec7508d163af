# The conformance suite and the edge cases of arithmetic on macOS and Windows. This workflow has not run yet.
name: Other systems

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
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: macos-15, backends: cpu or webgpu or fragment } # Metal, and OpenGL 4.1
          - { system: windows-2025, backends: cpu or webgpu } # Direct3D 12 in software; OpenGL stops at 1.1
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: python -m pip install --only-binary ":all:" --constraint constraints.txt . hypothesis pytest pytest-timeout
      - run: shadergrad devices
      - run: >
          python -m pytest -m gpu -k "${{ matrix.backends }}"
          tests/testing/test_conformance.py tests/ops/test_edge_cases.py tests/ops/test_elementwise.py
        env:
          PYTHONUTF8: "1"
