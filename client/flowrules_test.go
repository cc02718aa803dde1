package client_test

import (
	"io/fs"
	"testing"

	"gridfield/client"
	"gridfield/launch/workflow/dag"
)

func TestRulesFindClusterAndLocalFiles(t *testing.T) {
	dir := "/" + unique("rules")
	must(t, errOf(upload(t, tree{"in/a b": "12", "in/link": "->a b", "in/dangling": "->none", "both": "123"}.write(t, t.TempDir()), dir, client.TreeOptions{})))
	t.Chdir(tree{"both": "", "tools/run": "1", "Makeflow": "out: in/* both tools\n\ttools/run $N\nbad: both/x\n\ttrue\n"}.write(t, t.TempDir()))

	graph, err := owner.LoadRules(t.Context(), "Makeflow", client.RulesOptions{Dir: dir, Targets: []string{"out"}, Variables: []string{"N=3"}})
	must(t, err)
	equal(t, graph.Files, []dag.File{
		{Name: "in/a b", Path: dir + "/in/a b", Size: 2}, {Name: "in/link", Path: dir + "/in/link", Size: 2},
		{Name: "both", Path: dir + "/both", Size: 3}, {Name: "tools/run", Local: "tools/run", Size: 1}, {Name: "out", Path: dir + "/out"},
	})
	equal(t, graph.Steps[0].Command, "tools/run 3")

	_, err = owner.LoadRules(t.Context(), "Makeflow", client.RulesOptions{Dir: dir})
	is(t, err, fs.ErrNotExist)
	says(t, err, "Makeflow:3: both/x is not in the cluster")
}
