#!/bin/sh
# Aligns paired reads beside their fragments, and merges the results into ./aligned.bam. Needs bowtie2 and samtools.
# Usage: examples/paired-reads.sh REFERENCE.fa READS_1.fq[.gz] READS_2.fq[.gz]
set -eu

index=$(mktemp -d)
trap 'rm -r "$index"' EXIT
bowtie2-build -q "$1" "$index/ref"
gf put "$index"/ref.* index/
gf put --decompress -n 4 "$2" r1.fq
gf put --decompress --like r1.fq "$3" r2.fq
gfrun -G r1.fq -G r2.fq -o parts.bam bash -o pipefail -c \
	'bowtie2 --quiet -x "$1" -1 "$2" -2 "$3" | samtools sort' _ gf:index/ref gf:r1.fq gf:r2.fq
gfrun samtools merge gfout:aligned.bam gfparts:parts.bam
gf get aligned.bam
