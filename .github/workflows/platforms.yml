# The tests that do not need Linux, and the main job, on real macOS and Windows machines.
name: Platforms

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    defaults:
      run:
        shell: bash
    steps:
      # The tests compare files byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: The main job on both transports, and two audits
        run: |
          go build -o bin/ ./cmd/mcpquake ./internal/tools/flawed
          bin/mcpquake run --concurrency 100
          bin/mcpquake run --concurrency 100 --transport stdio
          bin/mcpquake audit -- bin/flawed
          bin/mcpquake audit --url 'http://127.0.0.1:{port}/mcp' -- bin/flawed -listen '127.0.0.1:{port}'
      - name: Tests
        if: ${{ !cancelled() }}
        run: go test ./...
