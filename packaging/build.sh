#!/bin/sh
# Builds static binaries, .deb and .rpm packages into dist/. It needs only Go.
#
#   packaging/build.sh [VERSION]
#
# ARCHES (amd64 arm64) and DIST (dist) change what is built, and where.
set -eu
cd "$(dirname "$0")/.."

VERSION=${1:-$(git describe --tags --match 'v[0-9]*' 2>/dev/null || echo v0.0.0-devel)}
VERSION=${VERSION#v}
DIST=${DIST:-dist}
STAGE=$(mktemp -d)
trap 'rm -rf "$STAGE"' EXIT
export VERSION STAGE CGO_ENABLED=0
mkdir -p "$DIST"

build() { go build -trimpath -ldflags "-s -w -X main.release=v$VERSION" -o "$1" ./cmd/scheduld; }

GOBIN=$STAGE go install github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
build "$STAGE/native"
"$STAGE/native" manual | gzip -9n >"$STAGE/scheduld.1.gz"
"$STAGE/native" schema >"$STAGE/scheduld.schema.json"
for shell in bash zsh fish; do "$STAGE/native" completion $shell >"$STAGE/completion.$shell"; done

for ARCH in ${ARCHES:-amd64 arm64}; do
	export ARCH
	(export GOOS=linux GOARCH="$ARCH" && build "$STAGE/scheduld")
	cp "$STAGE/scheduld" "$DIST/scheduld-linux-$ARCH"
	for format in deb rpm; do
		"$STAGE/nfpm" package --config packaging/nfpm.yaml --packager $format --target "$DIST/"
	done
done
(cd "$DIST" && sha256sum scheduld[-_]* >SHA256SUMS)
