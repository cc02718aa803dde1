package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	metaMemoryLimit = 1 << 30
	// Ten times the files may take this many times as long.
	maxGrowth = 12
)

// million is one run, since it takes minutes.
func million(b *bench) (string, error) {
	if err := cmp.Or(b.makeFiles("tenth", 100_000, 1), b.startGridfield(4)); err != nil {
		return "", err
	}
	var times [2][]time.Duration
	steps := []struct{ name, script string }{
		{"put", `for i in $(seq $0); do gf put -r tenth /m/$i || exit; done`},
		{"find", `[ $(gf find /m -type f | wc -l) = ${0}00000 ]`},
		{"mv", `gf mv /m /moved`},
		{"rm and collection", `gf rm -r /moved && until gf quota --json | grep -q '"bytes":0,'; do sleep 0.05; done`},
	}
	for size, tenths := range []string{"1", "10"} {
		for _, step := range steps {
			took, _, err := b.timed("sh", "-c", step.script, tenths)
			if err != nil {
				return "", fmt.Errorf("%s: %w", step.name, err)
			}
			times[size] = append(times[size], took)
		}
	}
	text, err := b.output("sh", "-c", `awk '/^VmHWM/ { print $2 }' /proc/$(cat gridfield/m1/pid)/status`)
	kib, _ := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	var figures []string
	var worst float64
	for i, step := range steps {
		worst = max(worst, float64(times[1][i])/float64(times[0][i]))
		figures = append(figures, fmt.Sprintf("%s %.3g s against %.3g", step.name, times[1][i].Seconds(), times[0][i].Seconds()))
	}
	return fmt.Sprintf("%s | | | at most %d× as long; metadata server under %d MiB | %s", strings.Join(figures, "; "), maxGrowth, metaMemoryLimit>>20,
		verdict(worst <= maxGrowth && kib > 0 && kib<<10 < metaMemoryLimit, fmt.Sprintf("%.1f× at worst; %d MiB at its peak", worst, kib>>10))), err
}
