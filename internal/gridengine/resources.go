package gridengine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"gridfield/client"
	"gridfield/internal/names"
)

var longNames = map[string]string{"h": "hostname", "q": "qname", "s": "slots", "mf": "mem_free", "vf": "virtual_free"}

// perSlot has the resources that ask for memory. Nextflow gives h_rss and mem_free as the whole job's.
var perSlot = map[string]bool{
	"h_vmem": true, "s_vmem": true, "h_data": true, "s_data": true, "virtual_free": true, "m_mem_free": true,
	"h_rss": false, "s_rss": false, "mem_free": false,
}

// inert are resources that every Grid Engine has, and so are not worth asking the cluster about.
var inert = []string{"a", "arch", "h_core", "s_core", "h_cpu", "s_cpu", "h_fsize", "s_fsize", "h_stack", "s_stack"}

// notice is how long a job has between a warning and its end.
const notice = time.Minute

// addResources takes NAME[=VALUE],... A later value replaces an earlier one.
func (r *Request) addResources(list string) (err error) {
	if r.soft {
		return nil
	}
	if r.Resources == nil {
		r.Resources = map[string]string{}
	}
	for item := range strings.SplitSeq(list, ",") {
		name, value, given := strings.Cut(strings.TrimSpace(item), "=")
		switch name = cmp.Or(longNames[name], name); {
		case name == "" && !given:
		case name == "" || given && value == "":
			return errors.New("want a list of NAME=VALUE")
		case name == "slots":
			if r.Slots, err = parseSlots(value); err != nil {
				return err
			}
		case name == "qname":
			r.Queues = strings.Split(value, "|")
		default:
			r.Resources[name] = cmp.Or(value, "true")
		}
	}
	return nil
}

// needs is what the requests of -l come to.
type needs struct {
	hard, soft  time.Duration
	memory      int64
	host, input string
	// other has the names that only the cluster may know.
	other []string
}

func (r *Request) needs(slots int) (n needs, err error) {
	for _, name := range slices.Sorted(maps.Keys(r.Resources)) {
		value := r.Resources[name]
		switch each, isMemory := perSlot[name]; {
		case name == "h_rt":
			n.hard, err = ParseDuration(value)
		case name == "s_rt":
			n.soft, err = ParseDuration(value)
		case name == "hostname":
			n.host = value
		case name == "input":
			n.input = value
		case isMemory:
			var size int64
			if size, err = parseSize(value); each {
				size = min(size, 1<<62/int64(slots)) * int64(slots)
			}
			n.memory = max(n.memory, size)
		case !slices.Contains(inert, name):
			n.other = append(n.other, name)
		}
		if err != nil {
			return n, r.badResource(name, err)
		}
	}
	return n, nil
}

func (r *Request) badResource(name string, err error) error {
	return badOption("-l %s: %w", names.Quote(name+"="+r.Resources[name]), err)
}

// timeLimit returns when the job is killed, and the signals that come first.
func (n needs) timeLimit(notify bool) (limit time.Duration, warnings []client.Warning) {
	if limit = n.hard; n.soft > 0 && limit == 0 {
		limit = n.soft + notice
	}
	if n.soft > 0 && n.soft < limit {
		warnings = append(warnings, client.Warning{Signal: syscall.SIGUSR1, Lead: limit - n.soft})
	}
	if notify && limit > 0 {
		// Most jobs end at the warning, so a short one must not lose much of its time to it.
		warnings = append(warnings, client.Warning{Signal: syscall.SIGUSR2, Lead: min(notice, limit/10)})
	}
	return limit, warnings
}

// counted returns the requests for what the cluster counts.
func (r *Request) counted(wanted []string, pools []client.Pool) (list []client.Resource, _ error) {
	for _, pool := range pools {
		if !slices.Contains(wanted, pool.Name) {
			continue
		}
		value := strings.ToLower(r.Resources[pool.Name])
		count, err := between(0, 1<<30)(cmp.Or(map[string]string{"true": "1", "false": "0"}[value], value))
		if err != nil {
			return nil, r.badResource(pool.Name, fmt.Errorf("the cluster counts it: %w", err))
		}
		if count > 0 {
			list = append(list, client.Resource{Name: pool.Name, Count: count})
		}
	}
	return list, nil
}
