name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  checks:
    uses: ./.github/workflows/checks.yaml

  build:
    needs: checks
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, platform: linux-amd64}
          - {runner: ubuntu-24.04-arm, platform: linux-arm64}
          - {runner: macos-15, platform: darwin-arm64}
          - {runner: macos-15-intel, platform: darwin-amd64}
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - if: runner.os == 'Linux'
        run: make image
      - if: runner.os == 'macOS'
        run: cargo build --locked --profile dist --bin holdfast && mkdir dist && cp target/dist/holdfast dist/
      - name: Pack the plugin
        run: |
          test "$(dist/holdfast --version)" = "holdfast ${GITHUB_REF_NAME#v}"
          mkdir out
          cp dist/holdfast dist/kubectl-holdfast
          cp LICENSE dist/
          tar -C dist -czf "out/kubectl-holdfast-$PLATFORM.tar.gz" kubectl-holdfast LICENSE
          [ ! -e dist/holdfast-image.tar ] || mv dist/holdfast-image.tar "out/image-$PLATFORM.tar"
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.platform }}
          path: out

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      REGISTRY: ghcr.io
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v7
        with:
          path: out
          merge-multiple: true
      - name: Publish the image and the chart
        run: |
          version=${GITHUB_REF_NAME#v}
          image=$REGISTRY/${GITHUB_REPOSITORY,,}
          echo "$GH_TOKEN" | docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin
          for architecture in amd64 arm64; do
            docker load --input "out/image-linux-$architecture.tar"
            docker tag "holdfast:$version" "$image:$version-$architecture"
            docker push "$image:$version-$architecture"
          done
          docker buildx imagetools create --tag "$image:$version" "$image:$version-amd64" "$image:$version-arm64"

          helm=$(scripts/tool helm-4)/helm
          sed -i "s|^  repository: holdfast$|  repository: $image|" charts/holdfast/values.yaml
          "$helm" package charts/holdfast --destination out
          "$helm" push "out/holdfast-$version.tgz" "oci://$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Publish the plugin
        run: |
          rm out/image-*.tar
          scripts/krew-manifest "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$GITHUB_REF_NAME" out >out/holdfast.yaml
          (cd out && sha256sum -- *.tar.gz *.tgz holdfast.yaml >SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --generate-notes out/*
