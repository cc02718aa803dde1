package plan

// Hierarchical plans for several sites. So far it does that as Adaptive does.
type Hierarchical struct{}

// Plan implements Planner.
func (Hierarchical) Plan(w *Workflow, p *Platform) (Schedule, error) { return Adaptive{}.Plan(w, p) }
