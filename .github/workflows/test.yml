name: Test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # ComfyUI's master changes independently of this repository.

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.os }}, ComfyUI ${{ matrix.comfyui }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, comfyui: oldest }
          - { os: windows-latest, comfyui: oldest }
          - { os: macos-latest, comfyui: oldest }
          - { os: ubuntu-latest, comfyui: master }
    env:
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - uses: actions/setup-node@v7
        with:
          node-version: "26"
      - name: Free disk space for torch
        if: runner.os == 'Linux'
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Clone ComfyUI's master
        if: matrix.comfyui == 'master'
        run: |
          git clone --depth 1 https://github.com/Comfy-Org/ComfyUI "$RUNNER_TEMP/ComfyUI"
          echo "COMFYUI_PATH=$RUNNER_TEMP/ComfyUI" >> "$GITHUB_ENV"
      - run: python tools/dev.py test

  load:
    name: Load the pack on Python 3.10
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
        with:
          repository: Comfy-Org/ComfyUI
      - uses: actions/checkout@v7
        with:
          path: custom_nodes/comfyui-tag
      - uses: actions/setup-python@v7
        with:
          python-version: "3.10"
      - name: Free disk space for torch
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: python -m pip install --requirement requirements.txt
      - name: Start ComfyUI, and count the pack's nodes
        run: |
          python main.py --cpu --listen 127.0.0.1 --port 8188 --offline &
          curl --fail --silent --retry 60 --retry-delay 2 --retry-connrefused http://127.0.0.1:8188/api/object_info |
            jq --exit-status '[keys[] | select(startswith("TAG"))] | length == 8'
