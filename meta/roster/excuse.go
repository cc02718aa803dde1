package roster

import "time"

// restartGrace is how long a node that was told to restart may be away before it is probed.
const restartGrace = 30 * time.Second

// Excuse says whether a node is about to restart. Its absence then does not make it down, and so starts no repair.
func (r *Roster) Excuse(id uint32, excused bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.byID[id]; e != nil {
		if e.grace = 0; excused {
			e.grace = restartGrace
		}
	}
}
