package plan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Limits of a platform. Those of speed and bandwidth keep every time finite.
const (
	maxPlatformBytes = 1 << 20
	maxSites         = 1000
	slotBits         = 22
	maxSlots         = 1 << slotBits
	minSpeed         = 1e-6
	maxSpeed         = 1e6
	minBandwidth     = 1e-6
)

// ParsePlatform reads a platform from JSON.
func ParsePlatform(data []byte) (*Platform, error) {
	if len(data) > maxPlatformBytes {
		return nil, fmt.Errorf("a platform may be at most %d MiB", maxPlatformBytes>>20)
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	p := new(Platform)
	if err := decoder.Decode(p); err != nil {
		return nil, ExplainJSON(data, err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("there is more text after the platform")
	}
	named := map[string]bool{}
	for i, site := range p.Sites {
		if site.Name == "" {
			return nil, fmt.Errorf("site %d has no name", i+1)
		} else if named[site.Name] {
			return nil, fmt.Errorf("two sites are named %q", site.Name)
		}
		named[site.Name] = true
	}
	if err := p.check(); err != nil {
		return nil, err
	}
	return p, nil
}

// ExplainJSON words an error from decoding data for whoever wrote it: with its line, and without Go's types.
func ExplainJSON(data []byte, err error) error {
	line := func(offset int64) int { return 1 + bytes.Count(data[:min(int(offset), len(data))], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: not JSON: %w", line(syntax.Offset), err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return fmt.Errorf("it is a JSON %s, not an object", mismatch.Value)
		}
		return fmt.Errorf("line %d: %s cannot be the %.40s that is given", line(mismatch.Offset), mismatch.Field, mismatch.Value)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("not JSON: it is empty or cut short")
	}
	return errors.New(strings.TrimPrefix(err.Error(), "json: "))
}

func (p *Platform) check() error {
	if len(p.Sites) == 0 || len(p.Sites) > maxSites {
		return fmt.Errorf("a platform needs 1 to %d sites, not %d", maxSites, len(p.Sites))
	}
	slots, hasLAN := 0, false
	for _, site := range p.Sites {
		switch {
		case site.Nodes < 1:
			return fmt.Errorf("site %q needs nodes of 1 or more", site.Name)
		case site.Slots < 1:
			return fmt.Errorf("site %q needs slots of 1 or more", site.Name)
		case !(site.Speed >= minSpeed && site.Speed <= maxSpeed):
			return fmt.Errorf("site %q needs a speed from %g to %g", site.Name, minSpeed, maxSpeed)
		case site.Nodes > (maxSlots-slots)/site.Slots:
			return fmt.Errorf("a platform may have at most %d slots in all", maxSlots)
		}
		slots, hasLAN = slots+site.Nodes*site.Slots, hasLAN || site.Nodes > 1
	}
	if err := checkBandwidth("lan_bytes_per_s", p.LAN, hasLAN); err != nil {
		return err
	}
	return checkBandwidth("wan_bytes_per_s", p.WAN, len(p.Sites) > 1)
}

func checkBandwidth(name string, bandwidth float64, needed bool) error {
	if bandwidth >= minBandwidth || bandwidth == 0 && !needed {
		return nil
	}
	return fmt.Errorf("the platform needs a %s of %g or more", name, minBandwidth)
}

// links has the seconds that a byte takes within a site and between sites, or 0 where there is no such link.
type links struct{ lan, wan float64 }

func (p *Platform) links() (l links) {
	for _, site := range p.Sites {
		if site.Nodes > 1 {
			l.lan = 1 / p.LAN
		}
	}
	if len(p.Sites) > 1 {
		l.wan = 1 / p.WAN
	}
	return l
}

// means returns how long a second of work takes on the average slot, and a byte between the average two nodes.
func (p *Platform) means() (perSecond, perByte float64) {
	var slots, nodes, nearPairs float64
	for _, site := range p.Sites {
		n := float64(site.Nodes)
		slots, nodes, nearPairs = slots+n*float64(site.Slots), nodes+n, nearPairs+n*(n-1)
		perSecond += n * float64(site.Slots) / site.Speed
	}
	if l, pairs := p.links(), nodes*(nodes-1); pairs > 0 {
		perByte = (nearPairs*l.lan + (pairs-nearPairs)*l.wan) / pairs
	}
	return perSecond / slots, perByte
}
