package console

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"slices"

	"gridfield/client"
	"gridfield/internal/cli/show"
	"gridfield/internal/names"
)

const (
	// listedNodes is the most that the overview lists of one site. A larger site has a tile for each, and lists those in trouble.
	listedNodes  = 12
	nodesPerPage = 100
	listedFiles  = 20
)

// capacity sums up nodes. Slots and space count only on those that are up.
type capacity struct {
	Nodes, Up, Slots, SlotsUsed int
	Used, Free                  int64
}

func capacityOf(nodes ...client.Node) (c capacity) {
	for _, n := range nodes {
		if c.Nodes++; n.State != client.NodeDown {
			c.Up, c.Slots, c.SlotsUsed = c.Up+1, c.Slots+n.Slots, c.SlotsUsed+n.SlotsUsed
			c.Used, c.Free = c.Used+n.BytesUsed, c.Free+n.BytesFree
		}
	}
	return c
}

func (c capacity) NodeBar() []segment {
	return stack(segment{Class: "done", Width: share(c.Up, c.Nodes)}, segment{Class: "failed", Width: share(c.Nodes-c.Up, c.Nodes)})
}

func (c capacity) SlotBar() []segment {
	return stack(segment{Class: "running", Width: share(c.SlotsUsed, c.Slots)})
}

func (c capacity) SpaceBar() []segment {
	return stack(segment{Class: "stored", Width: share(c.Used, c.Used+c.Free)})
}

type nodeRow struct{ client.Node }

func (n nodeRow) Capacity() capacity { return capacityOf(n.Node) }

func (n nodeRow) BadDisks() []client.Disk {
	return slices.DeleteFunc(slices.Clone(n.Disks), func(d client.Disk) bool { return d.Trouble == "" })
}

// Tile returns the class of the node's tile.
func (n nodeRow) Tile() string {
	switch {
	case n.State == client.NodeDown:
		return "failed"
	case !n.well():
		return "held"
	case n.SlotsUsed == 0:
		return "idle"
	case n.SlotsUsed < n.Slots:
		return "busy"
	}
	return "running"
}

func (n nodeRow) well() bool {
	return n.State == client.NodeUp && !n.Restarting && len(n.BadDisks()) == 0
}

func nodeRows(nodes []client.Node) (rows []nodeRow) {
	for _, n := range nodes {
		rows = append(rows, nodeRow{n})
	}
	slices.SortFunc(rows, func(a, b nodeRow) int { return names.CompareNodes(a.Name, b.Name) })
	return rows
}

type site struct {
	Name string
	capacity
	Tiles, Listed []nodeRow
}

func sitesOf(nodes []client.Node) (sites []site) {
	members := map[string][]client.Node{}
	for _, n := range nodes {
		members[n.Site] = append(members[n.Site], n)
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		s := site{Name: name, capacity: capacityOf(members[name]...), Listed: nodeRows(members[name])}
		if len(s.Listed) > listedNodes {
			s.Tiles, s.Listed = s.Listed, slices.DeleteFunc(slices.Clone(s.Listed), nodeRow.well)
			s.Listed = s.Listed[:min(len(s.Listed), listedNodes)]
		}
		sites = append(sites, s)
	}
	return sites
}

type overview struct {
	Status client.Status
	capacity
	Sites []site
}

func (o overview) Short() int   { return int(o.Status.UnderReplicated) }
func (o overview) Missing() int { return int(o.Status.Missing) }

func (s *Server) overview(r *http.Request) (view, error) {
	status, err := s.cluster.Status(r.Context())
	if err != nil {
		return view{}, err
	}
	nodes, err := s.cluster.Nodes(r.Context())
	return view{"overview", overview{status, capacityOf(nodes...), sitesOf(nodes)}, "Overview", live}, err
}

type nodeList struct {
	Place place
	Rows  []nodeRow
	Pager pager
}

func (s *Server) nodes(r *http.Request) (view, error) {
	nodes, err := s.cluster.Nodes(r.Context())
	list := nodeList{Place: placeOf(r)}
	nodes = slices.DeleteFunc(nodes, func(n client.Node) bool {
		return cmp.Or(list.Place.Get("site"), n.Site) != n.Site || cmp.Or(list.Place.Get("name"), n.Name) != n.Name ||
			!matches(list.Place.Get("q"), n.Name, n.Site, show.NodeState(n), n.Address)
	})
	list.Rows, list.Pager = paged(list.Place, "page", nodesPerPage, nodeRows(nodes))
	return view{"nodes", list, "Nodes", live}, err
}

// shortFile sums up a file's findings.
type shortFile struct {
	Path           string
	Short, Missing int
	// Fewest is the copies of its worst fragment.
	Fewest, Wanted int
}

type shortList struct {
	Files []shortFile
	More  bool
}

// shortFiles has to search the tree, since a fragment does not know its files.
func (s *Server) shortFiles(r *http.Request) (view, error) {
	var list shortList
	for finding, err := range s.cluster.Check(r.Context(), "/", client.CheckOptions{CatalogueOnly: true}) {
		if errors.Is(err, fs.ErrPermission) {
			continue
		} else if err != nil {
			return view{}, err
		}
		if len(list.Files) == 0 || list.Files[len(list.Files)-1].Path != finding.Path {
			if list.More = len(list.Files) == listedFiles; list.More {
				break
			}
			list.Files = append(list.Files, shortFile{Path: finding.Path, Fewest: finding.Copies, Wanted: finding.Wanted})
		}
		file := &list.Files[len(list.Files)-1]
		if file.Fewest = min(file.Fewest, finding.Copies); finding.Problem == client.Missing {
			file.Missing++
		} else {
			file.Short++
		}
	}
	return view{template: "short", data: list, Every: 3 * live}, nil
}
