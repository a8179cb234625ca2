# Publishes a tag such as v1.2.3 to GitHub, npm and PyPI. It needs an environment named
# release, with the secret NPM_TOKEN, and this workflow as a trusted publisher on PyPI.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache: false
      - uses: astral-sh/setup-uv@v6
        with:
          enable-cache: false
      - run: UV=$(command -v uv) scripts/check-install
      - run: scripts/release "${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  # A job for each place, so that one that failed can be run again alone.
  github:
    needs: build
    runs-on: ubuntu-latest
    environment: release
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
      - env:
          GH_TOKEN: ${{ github.token }}
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: |
          sha256sum --check ./*checksums.txt
          gh release create "$GITHUB_REF_NAME" ./* --repo "$GITHUB_REPOSITORY" --verify-tag --prerelease="$PRERELEASE" \
            --notes "To upgrade, see $GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/CHANGELOG.md"

  npm:
    needs: build
    runs-on: ubuntu-latest
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      # The launcher goes last, so that nobody installs it before its programs are there.
      - env:
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}
          CHANNEL: ${{ contains(github.ref_name, '-') && 'next' || 'latest' }}
        run: |
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NODE_AUTH_TOKEN"
          version=${GITHUB_REF_NAME#v}
          for file in mcpquake-{linux,darwin,win32}-*.tgz "mcpquake-$version.tgz"; do
            name=$(tar -xzOf "$file" package/package.json | jq -r .name)
            if [[ -z $(npm view "$name@$version" version 2>/dev/null) ]]; then
              npm publish "./$file" --access public --provenance --tag "$CHANNEL"
            fi
          done

  pypi:
    needs: build
    runs-on: ubuntu-latest
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
      - run: mkdir dist && mv ./*.whl dist
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          skip-existing: true
