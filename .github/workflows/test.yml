name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # The fix that `doctor` names, so that the tests run under Ubuntu's restriction as users do.
      - name: Let bubblewrap use user namespaces
        run: |
          echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/bwrap
          sudo apparmor_parser -r /etc/apparmor.d/bwrap
      # Started as root, it runs the fence's tests as root and then every test as an unprivileged user.
      - run: sudo --preserve-env=CI ./dev test

  macos:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: brew install ripgrep
      - run: ./dev test

  # `./dev` is for Bash and apt, so this job installs for itself.
  windows:
    runs-on: windows-latest
    timeout-minutes: 30
    steps:
      # Tests compare files byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      # One command a step: PowerShell would go on after one that fails.
      - run: python -m pip install --constraint packaging/constraints.txt --editable . --requirement tests/windows/requirements.txt
      - run: python -X utf8 -m pytest -n 2 tests/windows tests/core/undo/test_letter_case.py
      - run: python -X utf8 -m pytest -n 2 --quick "@tests/windows/portable.txt"
      - run: obsigen-runtime doctor
