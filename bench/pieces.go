package main

import (
	"cmp"
	"fmt"
)

// manyFragments has for its floor the same bytes as 10,000 files, which need as many replicas.
func manyFragments(b *bench) (string, error) {
	const count, size = 10_000, 4 << 10
	if err := cmp.Or(b.makeFiles("parts", count, size), b.startGridfield(4), b.shell("cat parts/*/* >joined")); err != nil {
		return "", err
	}
	const reset = "gf rm -rf /b; rm -rf back" + settle + "; cat joined parts/*/* >/dev/null"
	cut := fmt.Sprintf("gf put --split fixed:%d -n %d joined /b/ && gf cat /b/joined >back", size, count)
	return race{
		ours:   b.scripted("gf", job{reset, cut, "cmp joined back"}, nil),
		floor:  b.scripted("as files, with `put -r` and `get -r`", job{reset, "gf put -r parts /b/ && gf get -r /b/parts back", "diff -r parts back"}, nil),
		target: nearFloor(1.5),
	}.run(b.runs)
}

func catMany(b *bench) (string, error) {
	if err := cmp.Or(b.makeFiles("small", 5000, 4<<10), b.startGridfield(4), b.shell(gridfield.putTree)); err != nil {
		return "", err
	}
	return race{
		ours:   b.scripted("gf", job{"rm -rf back", "gf cat '/b/small/*/*' >back", "LC_ALL=C sh -c 'cat small/*/*' | cmp - back"}, nil),
		floor:  b.scripted("`gf get -r`", job{"rm -rf back", gridfield.getTree, sameTree}, nil),
		target: nearFloor(1.5),
	}.run(b.runs)
}
