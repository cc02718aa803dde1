package sim

import "testing"

func TestMain(m *testing.M) {
	LeadIfAsked()
	m.Run()
}

// Each step checks its own results against what the nodes did.
func TestResultsAreRightThroughChurnAndALostSite(t *testing.T) {
	nodes := 1000
	if testing.Short() {
		nodes = 300
	}
	err := Run(Grid(nodes), func(c *Cluster) (err error) {
		if _, err = c.Join(); err == nil {
			_, err = c.Launch(2)
		}
		if err == nil {
			_, err = c.Endure()
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
