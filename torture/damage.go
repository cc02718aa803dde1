package torture

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"gridfield/client"
	"gridfield/torture/rig"
)

var errNoVictim = errors.New("it has no victim that is safe to harm")

// damage spoils one replica, as soon as the cluster can say which it could spare.
func (r *run) damage(f fault) (victim string, err error) {
	r.damaging.Lock()
	defer r.damaging.Unlock()
	for err = errNoVictim; errors.Is(err, errNoVictim) && r.pause(thinking); {
		victim, err = r.tryDamage(f)
		// The other kind of file may have one.
		f.dice[0]++
	}
	return victim, err
}

// tryDamage picks a job's input half the time, since those are read most, and else a kept file.
func (r *run) tryDamage(f fault) (victim string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), glance)
	defer cancel()
	dir := pick([]string{inputsDir + "/*", keptDir + "/*/*"}, f.dice[0])
	fragments, err := rig.Query[[]client.Fragment](ctx, r.cluster, "where", dir)
	if len(fragments) == 0 {
		return "", errors.Join(errNoVictim, err)
	}
	start := f.dice[1] % len(fragments)
	for _, fragment := range slices.Concat(fragments[start:], fragments[:start]) {
		if !r.canSpare(fragment) {
			continue
		}
		r.damaged.Store(fragment.ID, true)
		node := r.cluster.Daemon(pick(fragment.Nodes, f.dice[2]))
		if f.kind == flipBit {
			r.flips.Add(1)
			err = node.FlipBit(fragment, int64(f.dice[2]))
		} else {
			err = node.RemoveReplica(fragment)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return fmt.Sprintf("%s on %s", fragment.ID, node.Name), err
		}
	}
	return "", errNoVictim
}

// canSpare reports whether every replica that the cluster counts on is good, and there are two or more.
// No rule here asks for fewer than two, so whichever the cluster then keeps, one of them is good.
func (r *run) canSpare(f client.Fragment) bool {
	return len(f.Nodes) >= 2 && len(f.Nodes) == f.Copies &&
		!slices.ContainsFunc(f.Nodes, func(name string) bool { return !r.cluster.Daemon(name).Holds(f) })
}
