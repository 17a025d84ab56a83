# On a tag such as v0.2.0, publishes the image ghcr.io/OWNER/REPOSITORY, and the chart
# oci://ghcr.io/OWNER/REPOSITORY/charts/jobpack, which names that image.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The upgrade tests take the previous release from the history.
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: make test

  publish:
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: azure/setup-helm@v4

      - name: Package the chart
        id: package
        run: |
          version=${GITHUB_REF_NAME#v}
          image=ghcr.io/${GITHUB_REPOSITORY,,} # A registry takes only lower case.
          if ! grep --quiet --fixed-strings --line-regexp "version: $version" config/chart/Chart.yaml; then
            echo "::error::The tag $GITHUB_REF_NAME is not the version in config/chart/Chart.yaml."
            exit 1
          fi
          sed --in-place "s|^  repository: jobpack$|  repository: $image|" config/chart/values.yaml
          helm package config/chart --destination dist
          printf 'version=%s\nimage=%s\n' "$version" "$image" >> "$GITHUB_OUTPUT"

      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Publish the image
        uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          push: true
          tags: ${{ steps.package.outputs.image }}:${{ steps.package.outputs.version }}
          labels: |
            org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
            org.opencontainers.image.version=${{ steps.package.outputs.version }}
            org.opencontainers.image.revision=${{ github.sha }}

      # Last, so that no chart names an image that is missing. Helm uses Docker's login.
      - name: Publish the chart
        env:
          IMAGE: ${{ steps.package.outputs.image }}
        run: helm push dist/jobpack-*.tgz "oci://$IMAGE/charts"
