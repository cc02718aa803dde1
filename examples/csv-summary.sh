#!/bin/sh
# Keeps the large orders of a table with the columns region and amount, and sums them by region. Needs Miller.
# Every task sees the header, and --out-header keeps it once in what they write.
# Usage: examples/csv-summary.sh ORDERS.csv
set -eu

gf put -n 8 "$1" orders.csv
gfrun -o large.csv --out-header 1 mlr --csv filter '$amount >= 100' gf:orders.csv
gfrun --out-header 1 mlr --csv stats1 -a sum -f amount -g region gf:large.csv |
	mlr --csv stats1 -a sum -f amount_sum -g region then sort -f region then rename amount_sum_sum,amount
