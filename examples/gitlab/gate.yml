# Fails a merge request that makes an MCP server slower. Copy it into .gitlab-ci.yml,
# and change the image, the build, the two commands and the call. Set the variables
# MCPQUAKE_REPOSITORY to the URL of your copy of mcpquake, and MCPQUAKE_COMMIT to a commit of it.

build-mcpquake:
  image: golang:1.26
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_STRATEGY: none
    CGO_ENABLED: "0"
  cache:
    key: mcpquake-$MCPQUAKE_COMMIT
    paths: [.mcpquake/]
  script:
    - |
      if [ ! -x ".mcpquake/$MCPQUAKE_COMMIT" ]; then
        source=$(mktemp -d)
        git clone --quiet "$MCPQUAKE_REPOSITORY" "$source"
        git -C "$source" checkout --quiet "$MCPQUAKE_COMMIT"
        go -C "$source" build -o "$CI_PROJECT_DIR/.mcpquake/$MCPQUAKE_COMMIT" ./cmd/mcpquake
      fi
  artifacts:
    paths: [.mcpquake/$MCPQUAKE_COMMIT]
    expire_in: 1 day

mcp-gate:
  image: node:22
  needs: [build-mcpquake]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - base=$(mktemp -d)
    - git fetch --quiet --depth 1 origin "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
    - git archive "$CI_MERGE_REQUEST_DIFF_BASE_SHA" | tar -x -C "$base"
    - npm ci --prefix "$base"
    - npm ci
    # A gate that cannot tell fails the job too, unless you add --fail-on regression.
    - >-
      ".mcpquake/$MCPQUAKE_COMMIT" gate --base "node $base/server.js" --head 'node server.js'
      --tool search --args '{"query":"{{id}}"}' --out gate-results
  after_script:
    - >-
      ".mcpquake/$MCPQUAKE_COMMIT" report gate-results --format junit > gate-results/junit.xml
  artifacts:
    when: always
    paths: [gate-results/]
    reports:
      junit: gate-results/junit.xml
