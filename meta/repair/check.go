package repair

import (
	"cmp"
	"context"
	"slices"

	"gridfield/internal/wire"
	"gridfield/meta/state"
)

// Part is a fragment as part of a file.
type Part struct {
	*wire.Fragment
	Path  []byte
	Index uint32
}

// Parts visits the fragments that a call is about, as they are now.
type Parts func(visit func(Part) error) error

// Reporter hears how long work is going. Its error ends the work.
type Reporter func(*wire.Progress) error

// Check has the parts' replicas looked at, reports what is not as it should be, and starts its repair.
func (r *Repairer) Check(ctx context.Context, parts Parts, request *wire.CheckRequest, report Reporter) error {
	if !request.CatalogueOnly {
		defer r.Stir()
	}
	var page []Part
	var count int64
	flush := func() error {
		findings, err := r.checkPage(ctx, page, request)
		count, page = count+int64(len(page)), nil
		return cmp.Or(report(&wire.Progress{Findings: findings, Fragments: count}), err)
	}
	err := parts(func(p Part) error {
		if page = append(page, p); len(page) == pageSize {
			return flush()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}

func (r *Repairer) checkPage(ctx context.Context, page []Part, request *wire.CheckRequest) ([]*wire.Finding, error) {
	if request.CatalogueOnly {
		return r.findings(page, nil)
	} else if err := r.roster.Settled(ctx); err != nil {
		return nil, err
	}
	looks, asked := errands{}, map[string]bool{}
	for _, p := range page {
		if !asked[string(p.Id)] {
			asked[string(p.Id)] = true
			looks.add(map[bool]chore{false: glance, true: read}[request.Deep], p.Fragment, r.roster.Holders(p.Fragment)...)
		}
	}
	marks, unanswered := r.audit(ctx, looks, 0)
	failed := map[replicaKey]bool{}
	for _, m := range marks {
		failed[replicaKey{string(m.Fragment), m.Node}] = true
	}
	// This comes before the marks, after which repair would soon leave nothing to find.
	findings, err := r.findings(page, failed)
	if err == nil {
		_, err = r.mark(marks)
	}
	return findings, cmp.Or(err, unanswered)
}

// findings goes by the catalogue, but for the replicas that have just failed.
func (r *Repairer) findings(page []Part, failed map[replicaKey]bool) (findings []*wire.Finding, err error) {
	view := r.viewNow()
	err = r.group.State.View(func(tx *state.Tx) error {
		for _, p := range page {
			f := tx.Fragment(p.Id)
			if f == nil {
				continue
			}
			finding := &wire.Finding{Path: p.Path, Index: p.Index, Wanted: f.Rule.Copies}
			good := slices.DeleteFunc(slices.Clone(f.Nodes), func(node uint32) bool { return failed[replicaKey{string(f.Id), node}] })
			for _, node := range slices.Concat(f.Nodes, f.Damaged) {
				if name := view.Name(node); name != "" && !slices.Contains(good, node) {
					finding.Damaged = append(finding.Damaged, name)
				}
			}
			copies, short := view.Health(f.Rule, good)
			if finding.Copies, finding.Short = uint32(copies), short; short || len(good) < len(f.Nodes) {
				findings = append(findings, finding)
			}
		}
		return nil
	})
	return findings, err
}
