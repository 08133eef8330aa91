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
      id-token: write
      attestations: write
    env:
      GH_TOKEN: ${{ github.token }}
      REGISTRY: ghcr.io
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v7
        with:
          path: out
          merge-multiple: true
      - uses: sigstore/cosign-installer@v3
      # The binary is static, so the lock file lists all that is in the image.
      - uses: anchore/sbom-action@v0
        with:
          file: Cargo.lock
          output-file: out/holdfast.spdx.json
          upload-artifact: false
          upload-release-assets: false
      - name: Publish and sign the image and the chart
        id: publish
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
          charts=$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}/charts
          "$helm" push "out/holdfast-$version.tgz" "oci://$charts"

          digest=$(docker buildx imagetools inspect "$image:$version" --format '{{json .Manifest}}' | jq -r .digest)
          cosign sign --yes --recursive "$image@$digest"
          cosign attest --yes --type spdxjson --predicate out/holdfast.spdx.json "$image@$digest"
          cosign sign --yes "$charts/holdfast:$version"
          printf 'image=%s\ndigest=%s\n' "$image" "$digest" >>"$GITHUB_OUTPUT"
      - uses: actions/attest-build-provenance@v3
        with:
          subject-name: ${{ steps.publish.outputs.image }}
          subject-digest: ${{ steps.publish.outputs.digest }}
          push-to-registry: true
      - uses: actions/attest-build-provenance@v3
        with:
          subject-path: out/*gz
      - name: Publish the plugin
        run: |
          rm out/image-*.tar
          scripts/krew-manifest "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$GITHUB_REF_NAME" out >out/holdfast.yaml
          (cd out && sha256sum -- *.tar.gz *.tgz holdfast.yaml >SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --generate-notes out/*
