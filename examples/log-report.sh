#!/bin/sh
# Counts a web log's requests by status. Each task counts its own fragment, and a second step adds the counts up.
# Usage: examples/log-report.sh ACCESS.log
set -eu

gf put -n 8 "$1" logs/access.log
gfrun awk '{ n[$9]++ } END { for (status in n) print status, n[status] }' gf:logs/access.log |
	awk '{ n[$1] += $2 } END { for (status in n) print status, n[status] }' | sort
