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
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Try the sandbox on the machine as it comes
        run: scripts/treadle doctor --self-test
      - name: Test every Linux tier
        if: runner.os == 'Linux' && !cancelled()
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          .ci/run
      - name: Test on macOS
        if: runner.os == 'macOS' && !cancelled()
        run: |
          # The tests' own commands are written for GNU's tools, and look in /usr/local/bin first. Apple's mktemp stays.
          brew install coreutils diffutils findutils gnu-sed gnu-tar grep util-linux
          prefix=$(brew --prefix)
          sudo ln -sf "$prefix"/opt/{coreutils,findutils,gnu-sed,gnu-tar,grep}/libexec/gnubin/* /usr/local/bin
          sudo ln -sf "$prefix"/bin/{cmp,diff} "$prefix"/opt/util-linux/bin/{flock,setsid} /usr/local/bin
          sudo rm /usr/local/bin/mktemp
          scripts/test --basetemp /private/tmp/tests # short enough for a socket's path
