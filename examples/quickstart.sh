#!/bin/sh
# Builds Gridfield, starts a private cluster of 4 nodes, runs a job over a sample, and removes it all.
set -eu

if [ "${1:-}" != inside ]; then
	cd "$(dirname "$0")/.."
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	trap 'exit 130' INT TERM
	echo "Building..."
	CGO_ENABLED=0 go build -tags urfave_cli_no_docs -o "$work/" ./cmd/...
	script=$PWD/examples/quickstart.sh
	cd "$work"
	./gf up --nodes 4 -- sh "$script" inside
	exit
fi

show() {
	printf '\n$ %s\n' "$1"
	eval "$1"
}

awk 'BEGIN { for (i = 1; i <= 400000; i++) print "request", i, (i % 49999 ? "OK" : "ERROR disk full") }' >sample.log
show "gf put -n 8 sample.log /logs/"
show "gf where /logs/sample.log"
show "gfrun awk '/ERROR/' gf:/logs/sample.log | tee answer"
show "gf job last"
awk '/ERROR/' sample.log | cmp - answer
printf '\nThe two answers agree: that of the cluster, and that of awk on the local file.\n'
