// Package show words a cluster's values, the same for the commands and the console.
package show

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

// Name quotes one that may be empty.
func Name(name string) string {
	if name == "" {
		return ""
	}
	return names.Word(name)
}

// Memory is a size, or a dash if none was measured.
func Memory(bytes int64) string {
	if bytes == 0 {
		return "-"
	}
	return cli.FormatSize(bytes)
}

// Time is in the local zone, or empty if there is none.
func Time(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.DateTime)
}

// Elapsed is the time between two moments, or until now.
func Elapsed(from, to time.Time) string {
	if from.IsZero() {
		return "-"
	}
	return Seconds(cmp.Or(to, time.Now()).Sub(from).Seconds())
}

// Seconds rounds a length of time.
func Seconds(seconds float64) string {
	// A busy cluster's sums pass what a Duration holds.
	if hours := seconds / 3600; hours >= 1000 {
		return fmt.Sprintf("%.0fh", hours)
	}
	elapsed := time.Duration(seconds * float64(time.Second))
	if elapsed > time.Minute {
		return elapsed.Round(time.Second).String()
	}
	return elapsed.Round(time.Millisecond).String()
}

// Skew is a clock's offset, with its sign.
func Skew(seconds float64) string {
	skew := time.Duration(seconds * float64(time.Second)).Round(time.Second)
	if skew > 0 {
		return "+" + skew.String()
	}
	return skew.String()
}

// OriginFields says what made a file, as JobFields would.
func OriginFields(o *client.Origin) []string {
	if o == nil {
		return nil
	}
	fields := []string{"made by", fmt.Sprintf("job %d of %s", o.Job, o.User)}
	if o.Rule != "" {
		fields = append(fields, "rule", names.Quote(o.Rule))
	}
	for line := range strings.Lines(o.Command) {
		fields = append(fields, "command", names.Quote(strings.TrimSpace(line)))
	}
	for _, input := range o.Inputs {
		if input.Path == "" {
			fields = append(fields, "input", names.Quote(input.Name)+" (shipped)")
		} else {
			fields = append(fields, "input", names.Quote(input.Path))
		}
	}
	if o.UnlistedInputs > 0 {
		fields = append(fields, "input", fmt.Sprintf("and %d more", o.UnlistedInputs))
	}
	return fields
}

// NodeState also says if a node is restarting.
func NodeState(n client.Node) string {
	if n.Restarting {
		return "restarting"
	}
	return string(n.State)
}

// Sites is the part of a rule that names sites, such as a=1,b=2.
func Sites(rule client.Rule) string {
	var sites []string
	for _, site := range slices.Sorted(maps.Keys(rule.Sites)) {
		sites = append(sites, site+"="+strconv.Itoa(rule.Sites[site]))
	}
	return strings.Join(sites, ",")
}
