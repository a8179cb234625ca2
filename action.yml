name: mcpquake
description: Run a verb of mcpquake, write its report to the job summary, and keep the results.

inputs:
  verb:
    description: The verb, such as gate, run, audit, soak, capacity or contract.
    required: true
  args:
    description: What follows the verb. Quotes group words; nothing in it is expanded or run by a shell.
    default: ""
  working-directory:
    description: The folder to run in.
    default: .
  artifact:
    description: The name to keep the results under. By default it is mcpquake-VERB and a few random letters.
    default: ""
  comment:
    description: true keeps one comment on the pull request up to date. To keep several from one job, as in a matrix, give each a name instead.
    default: "false"
  token:
    description: The token that writes that comment. It needs the permission to write to pull requests.
    default: ${{ github.token }}

outputs:
  verdict:
    description: pass, fail or inconclusive. It is empty if there was no result.
    value: ${{ steps.run.outputs.verdict }}
  results:
    description: The folder that holds result.json, report.html and junit.xml.
    value: ${{ steps.run.outputs.results }}

runs:
  using: composite
  steps:
    - id: locate
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action" locate'

    - id: download
      if: steps.locate.outputs.built != 'true'
      shell: bash
      env:
        MCPQUAKE_BINARY: ${{ steps.locate.outputs.binary }}
        MCPQUAKE_REPOSITORY: ${{ github.action_repository }}
        MCPQUAKE_REF: ${{ github.action_ref }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" download'

    - id: cache
      if: steps.locate.outputs.built != 'true' && steps.download.outputs.fetched != 'true'
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.locate.outputs.binary }}
        key: ${{ steps.locate.outputs.key }}
    # A Go that is there already fetches the toolchain that it needs, and stays the one that later steps get.
    - if: steps.locate.outputs.built != 'true' && steps.download.outputs.fetched != 'true' && steps.cache.outputs.cache-hit != 'true' && steps.locate.outputs.go != 'true'
      uses: actions/setup-go@v6
      with:
        go-version: stable
        cache: false
    - id: build
      if: steps.locate.outputs.built != 'true' && steps.download.outputs.fetched != 'true' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      env:
        MCPQUAKE_BINARY: ${{ steps.locate.outputs.binary }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" build'
    # Saved now, since a job that fails saves no cache at its end.
    - if: steps.build.outcome == 'success'
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.locate.outputs.binary }}
        key: ${{ steps.locate.outputs.key }}

    - id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        MCPQUAKE_BINARY: ${{ steps.locate.outputs.binary }}
        MCPQUAKE_VERB: ${{ inputs.verb }}
        MCPQUAKE_ARGS: ${{ inputs.args }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" run'
    - if: always() && steps.run.outputs.verdict != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact || steps.run.outputs.name }}
        path: ${{ steps.run.outputs.results }}
    - if: ${{ !cancelled() && steps.run.outcome != 'skipped' && inputs.comment != 'false' && inputs.comment != '' && github.event.pull_request.number }}
      shell: bash
      env:
        MCPQUAKE_BINARY: ${{ steps.locate.outputs.binary }}
        MCPQUAKE_VERB: ${{ inputs.verb }}
        MCPQUAKE_RESULTS: ${{ steps.run.outputs.results }}
        MCPQUAKE_COMMENT: ${{ inputs.comment }}
        MCPQUAKE_PULL: ${{ github.event.pull_request.number }}
        MCPQUAKE_TOKEN: ${{ inputs.token }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" comment'
