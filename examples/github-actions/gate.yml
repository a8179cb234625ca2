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
      # Set the variable MCPQUAKE_REPOSITORY to the OWNER/NAME of your copy of mcpquake.
      # Or leave this step out, and write "uses: OWNER/NAME@REF" in the last.
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.MCPQUAKE_REPOSITORY }}
          persist-credentials: false

      - uses: actions/checkout@v5
        with:
          path: head
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
          persist-credentials: false
      - name: Build both servers
        run: |
          npm ci --prefix base
          npm ci --prefix head

      # A gate that cannot tell fails the job too, unless you add --fail-on regression.
      - uses: ./
        with:
          verb: gate
          args: >-
            --base 'node base/server.js' --head 'node head/server.js'
            --tool search --args '{"query":"{{id}}"}'
