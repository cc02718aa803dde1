// Package rsl reads requests in the Resource Specification Language of Globus, as MPICH-G2 used it.
package rsl

import (
	"cmp"
	"strings"
	"time"
)

// The limits of a request. MaxSize bounds its text and, apart from that, all that its variables stand for.
const (
	MaxSize  = 1 << 20
	MaxDepth = 32
)

// Request is a job of one or more subjobs, in rank order.
type Request struct {
	Subjobs []Subjob
	Queue   string
	DryRun  bool
}

// Subjob is some ranks that run one program. What the request leaves out is zero, but for a Count of 1.
type Subjob struct {
	Label, Site string
	// Count is a multiple of Hosts.
	Count, Hosts int
	Executable   string
	Arguments    []string
	// Environment is a list of NAME=VALUE.
	Environment           []string
	Directory             string
	Stdin, Stdout, Stderr string
	TimeLimit             time.Duration
	// Memory is in bytes.
	Memory int64
}

// Parse reads a request that may use the given variables. Its error is an *Error.
// It refuses whatever a job cannot honour.
func Parse(text string, variables map[string]string) (*Request, error) {
	p := &parser{scanner: scanner{text: text}, scopes: []map[string]string{variables, {}}}
	if len(text) > MaxSize {
		p.fail(0, "a request can have at most %d MiB", MaxSize>>20)
		return nil, p.mistake
	}
	p.text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\uFEFF"))
	if at := strings.IndexByte(p.text, 0); at >= 0 {
		p.fail(at, "there is a NUL byte; save the file as UTF-8")
	}
	conjunctions := p.subjobs()
	if p.skip(); !p.ended() {
		p.unexpected("the end of the request")
	} else if conjunctions == nil {
		p.fail(0, "the request has no subjob")
	}
	request := &Request{}
	for i := 0; i < len(conjunctions) && p.mistake == nil; i++ {
		p.addSubjob(request, conjunctions[i])
	}
	if p.mistake != nil {
		return nil, p.mistake
	}
	return request, nil
}

// draft is a subjob whose attributes have yet to be checked against each other.
type draft struct {
	Subjob
	request     *Request
	single      bool
	leastMemory int64
}

func (p *parser) addSubjob(request *Request, c conjunction) {
	d, places := &draft{Subjob: Subjob{Count: 1}, request: request}, map[string]int{}
	for _, r := range c.relations {
		_, repeated := places[r.key()]
		places[r.key()] = r.at
		if set := attributes[r.key()]; set == nil {
			p.fail(r.at, "unknown attribute %s", brief(r.name))
		} else if repeated && r.key() != "environment" {
			p.fail(r.at, "%s is given twice", brief(r.name))
		} else if err := set(d, r.values); err != nil {
			p.fail(r.at, "%s: %v", brief(r.name), err)
		}
	}
	switch {
	case d.Executable == "":
		p.fail(c.at, "subjob %d has no executable", len(request.Subjobs))
	case d.Count%cmp.Or(d.Hosts, 1) != 0:
		p.fail(places["hostcount"], "hostCount: %d hosts cannot have equal shares of a count of %d", d.Hosts, d.Count)
	case d.single && d.Count > 1:
		p.fail(places["jobtype"], "jobType: single is supported only with a count of 1")
	case d.leastMemory > d.Memory:
		p.fail(places["minmemory"], "minMemory: it needs a maxMemory that is no smaller, since a rank is booked its limit")
	}
	request.Subjobs = append(request.Subjobs, d.Subjob)
}
