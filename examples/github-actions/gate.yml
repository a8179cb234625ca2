# Fails a pull request that makes an MCP server slower. Copy it to
# .github/workflows, and change the build step, the two commands and the call.
name: MCP performance gate

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          path: head
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
          persist-credentials: false

      # Set the variable MCPQUAKE_REPOSITORY to the OWNER/NAME of your copy of mcpquake.
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.MCPQUAKE_REPOSITORY }}
          path: mcpquake-source
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: mcpquake-source/go.mod
          cache-dependency-path: mcpquake-source/go.sum
      - name: Build mcpquake
        run: go -C mcpquake-source build -o "$GITHUB_WORKSPACE/mcpquake" ./cmd/mcpquake

      - name: Build both servers
        run: |
          npm ci --prefix base
          npm ci --prefix head

      # Exit 1 is a regression. Exit 3 is "cannot tell", and fails the job too.
      - name: Gate
        run: |
          ./mcpquake gate --base 'node base/server.js' --head 'node head/server.js' \
            --tool search --args '{"query":"{{id}}"}' \
            --margin 5% --duration 60s --out gate-results

      - name: Write the job summary and JUnit
        if: ${{ !cancelled() && hashFiles('gate-results/result.json') != '' }}
        run: |
          ./mcpquake report gate-results --format markdown >> "$GITHUB_STEP_SUMMARY"
          ./mcpquake report gate-results --format junit > gate-results/junit.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gate-results
          path: gate-results
