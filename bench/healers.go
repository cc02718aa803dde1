package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gridfield/client"
)

type healingGridfield struct{ *client.Client }

func (b *bench) startHealingGridfield() (healer, error) {
	if err := b.startGridfield(4); err != nil {
		return nil, err
	}
	c, err := client.FromProfile(filepath.Join(b.dir, "gridfield", "profile.json"))
	if err != nil {
		return nil, err
	}
	b.undo = append(b.undo, c.Close)
	return healingGridfield{c}, c.Set(context.Background(), client.Setting{Key: "repair.delay", Value: "0s"})
}

func (g healingGridfield) pidFile(node string) string { return "gridfield/" + node + "/pid" }

func (g healingGridfield) noticed() (bool, error) {
	status, err := g.Status(context.Background())
	return status.NodesUp < status.Nodes, err
}

func (g healingGridfield) healed(string) (bool, error) {
	status, err := g.Status(context.Background())
	return status.UnderReplicated+status.Missing == 0, err
}

func (g healingGridfield) holders() (holders, error) {
	ctx, all := context.Background(), holders{}
	for entry, err := range g.Walk(ctx, "/b") {
		if err == nil && !entry.IsDir() {
			err = g.locate(ctx, entry.Path, all)
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (g healingGridfield) locate(ctx context.Context, path string, into holders) error {
	file, err := g.Open(ctx, path)
	if err != nil {
		return err
	}
	defer file.Close()
	for fragment, err := range file.Locations(ctx) {
		if err != nil {
			return err
		}
		into[fragment.ID] = fragment.Nodes
	}
	return nil
}

type healingMooseFS struct {
	*bench
	master net.Conn
}

func (b *bench) startHealingMooseFS() (healer, error) {
	// Without nodatacache, the kernel would answer reads from its own cache of the mount.
	err := cmp.Or(b.startPeer("moosefs", 4, "COPIES=2", "FSYNC=1", "EAGER_REPAIR=1"), b.shell("mkdir moosefs/mnt/b && mfsseteattr -f nodatacache moosefs/mnt/b"))
	if err != nil {
		return nil, err
	}
	m := &healingMooseFS{bench: b}
	b.undo = append(b.undo, func() error {
		if m.master == nil {
			return nil
		}
		return m.master.Close()
	})
	return m, nil
}

func (m *healingMooseFS) pidFile(node string) string { return "moosefs/pid/" + node }

func (m *healingMooseFS) logged(words string) (bool, error) {
	text, err := os.ReadFile(filepath.Join(m.dir, "moosefs", "log", "master.log"))
	return bytes.Contains(text, []byte(words)), err
}

func (m *healingMooseFS) noticed() (bool, error) { return m.logged("chunkserver disconnected") }

// healed looks at the disks once the master is content, since that counts a copy from when it orders it.
func (m *healingMooseFS) healed(dead string) (bool, error) {
	// Until then, the master still counts copies on the dead node.
	forgotten, err := m.logged("has been fully removed")
	if err != nil || !forgotten {
		return false, err
	}
	byCopies, err := m.chunksByCopies()
	if err != nil || byCopies[0]+byCopies[1] > 0 {
		return false, err
	}
	files, err := filepath.Glob(filepath.Join(m.dir, "moosefs", "node*", "chunks", "??", "chunk_*.mfs"))
	// A copy has version 0 until it is complete.
	files = slices.DeleteFunc(files, func(file string) bool {
		return strings.Contains(file, "/moosefs/"+dead+"/") || strings.HasSuffix(file, "_00000000.mfs")
	})
	return len(files) >= 2*int(byCopies[2]), err
}

// chunksByCopies asks the master for its tally of the chunks whose goal is 2. Its tools would load it with a walk of every file.
func (m *healingMooseFS) chunksByCopies() (none [11]uint32, err error) {
	// The master drops a connection that is idle, so it is made no earlier.
	if m.master == nil {
		if m.master, err = net.Dial("tcp", "127.0.0.1:9421"); err != nil {
			return none, err
		}
	}
	const askForTable, tableFollows = 516, 517
	type head struct{ Kind, Length uint32 }
	err = binary.Write(m.master, binary.BigEndian, struct {
		head
		Table uint8
	}{head: head{askForTable, 1}})
	var reply head
	// A message of kind 0 is only a sign of life.
	for err == nil && reply.Kind == 0 {
		if _, err = io.CopyN(io.Discard, m.master, int64(reply.Length)); err == nil {
			err = binary.Read(m.master, binary.BigEndian, &reply)
		}
	}
	var byGoal [11][11]uint32
	if err != nil {
		return none, err
	} else if reply.Kind != tableFollows || int(reply.Length) != binary.Size(byGoal) {
		return none, fmt.Errorf("the master sent %d bytes of kind %d", reply.Length, reply.Kind)
	}
	err = binary.Read(m.master, binary.BigEndian, &byGoal)
	return byGoal[2], err
}

func (m *healingMooseFS) holders() (holders, error) {
	text, err := m.output("find", "moosefs/mnt/b", "-type", "f", "-exec", "mfsfileinfo", "{}", "+")
	all := holders{}
	var chunk string
	for line := range strings.Lines(text) {
		var index, address int
		line = strings.TrimSpace(line)
		if n, _ := fmt.Sscanf(line, "chunk %d: %s", &index, &chunk); n == 2 {
			all[chunk] = nil
		} else if n, _ := fmt.Sscanf(line, "copy %d: 198.18.0.%d:", &index, &address); n == 2 && strings.HasSuffix(line, ":VALID)") {
			all[chunk] = append(all[chunk], fmt.Sprint("node", address-10))
		}
	}
	return all, err
}
