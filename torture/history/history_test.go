package history

import (
	"errors"
	"path/filepath"
	"testing"
	"time"
)

func TestCheck(t *testing.T) {
	put := func(version int64, outcome Outcome) Op { return Op{Verb: Put, Version: version, Outcome: outcome} }
	read := func(version int64) Op { return Op{Verb: Read, Version: version, Outcome: Done} }
	rename := func(outcome Outcome) Op { return Op{Verb: Rename, To: 1, Outcome: outcome} }
	list := func(s State) Op { return Op{Verb: List, Listed: s, Outcome: Done} }
	for name, c := range map[string]struct {
		ops  []Op
		want error
	}{
		"a failed put lands late":     {[]Op{put(1, Unknown), put(2, Done), read(2), read(1)}, nil},
		"a failed put never lands":    {[]Op{put(1, Done), put(2, Unknown), read(1)}, nil},
		"a rename moves":              {[]Op{put(1, Done), rename(Done), rename(Refused), list(State{0, 1})}, nil},
		"a stale read":                {[]Op{put(1, Done), put(2, Done), read(1)}, ErrNotLinearizable},
		"a lost put":                  {[]Op{put(1, Done), {Verb: Read, Outcome: Refused}}, ErrNotLinearizable},
		"a failed put lands twice":    {[]Op{put(1, Unknown), read(1), put(2, Done), read(1)}, ErrNotLinearizable},
		"half a rename":               {[]Op{put(1, Done), rename(Unknown), list(State{1, 1})}, ErrNotLinearizable},
		"a retry refused by itself":   {[]Op{put(1, Done), rename(Refused)}, ErrNotLinearizable},
		"a create replaces":           {[]Op{put(1, Done), {Verb: Create, Version: 2, Outcome: Done}}, ErrNotLinearizable},
		"a removed file is there yet": {[]Op{put(1, Done), {Verb: Remove, Outcome: Done}, read(1)}, ErrNotLinearizable},
	} {
		var log Log
		for _, op := range c.ops {
			// Operations that share an instant would count as concurrent.
			began := time.Now()
			for !time.Now().After(began) {
				continue
			}
			log.Add(0, time.Now(), op)
		}
		if err := log.Check(filepath.Join(t.TempDir(), "history.html")); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
