package gridfield_test

import (
	"testing"

	"gridfield/client"
	"gridfield/internal/cli"
)

func TestRuleOfATreePassesOverAFileThatGoesMeanwhile(t *testing.T) {
	c := newCluster(t, 1)
	c.run("sh", "-c", "echo a | gf put - /tree/goes && echo b | gf put - /tree/stays")
	library := c.library()
	top, err := library.Stat(t.Context(), "/tree")
	c.check(err)
	errands := cli.Errands{Ctx: t.Context(), Cluster: library, Report: func(err error) { t.Error(err) }}
	c.check(errands.SetRules(top, func(e client.Editor, path string) error {
		if path == "/tree/goes" {
			c.run("gf", "rm", path)
		}
		return e.SetRule(t.Context(), path, 3)
	}))
	if stays, err := library.Stat(t.Context(), "/tree/stays"); err != nil || stays.Rule.Copies != 3 {
		t.Fatalf("the other file has the rule %+v: %v", stays.Rule, err)
	}
}
