package shapes

import "gridfield/launch/workflow/plan"

// Platform is a platform with a name for reports.
type Platform struct {
	Name string
	*plan.Platform
}

// Platforms returns small and large platforms, of one site and of unequal ones, with fast links and slow.
func Platforms() []Platform {
	site := func(nodes, slots int, speed float64) plan.Site {
		return plan.Site{Nodes: nodes, Slots: slots, Speed: speed}
	}
	platform := func(name string, lan, wan float64, sites ...plan.Site) Platform {
		return Platform{name, &plan.Platform{Sites: sites, LAN: lan, WAN: wan}}
	}
	return []Platform{
		platform("2 nodes", 125*mB, 0, site(2, 2, 1)),
		platform("8 nodes", 125*mB, 0, site(8, 2, 1)),
		platform("48 nodes", 125*mB, 0, site(48, 1, 1)),
		platform("200 nodes", 1250*mB, 0, site(200, 4, 1)),
		platform("16 nodes, slow LAN", 5*mB, 0, site(16, 4, 1)),
		platform("2 small sites", 125*mB, 12.5*mB, site(4, 1, 1), site(2, 2, 2)),
		platform("3 sites", 125*mB, 12.5*mB, site(8, 2, 1), site(4, 4, 2), site(16, 1, 0.5)),
		platform("3 sites, slow WAN", 125*mB, mB, site(16, 2, 1), site(8, 2, 1.5), site(4, 2, 0.7)),
		platform("5 large sites", 1250*mB, 12.5*mB, site(100, 2, 1), site(50, 4, 1.2), site(10, 1, 3), site(200, 1, 0.6), site(30, 8, 0.9)),
	}
}
