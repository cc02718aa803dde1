// Package wire holds the messages that Gridfield stores and sends, and the error type that crosses the network.
package wire

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"slices"
)

//go:generate go run ./gen

// The ID of a fragment or content is the ID of the lease that wrote it, then bytes of its own.
// So one grant covers a whole write, and a stray replica tells whether its writer is still at work.
const (
	LeaseIDSize = 12
	IDSize      = 20
)

// Limits that both ends of a call know.
const (
	// MaxCallSize bounds one message of a call to the metadata server.
	MaxCallSize = 8 << 20
	// MaxCallItems bounds the entries of all its lists, since a few bytes of one can take hundreds once decoded.
	MaxCallItems = 1 << 19
	// PageSize is the most fragments in a Page or a Stage.
	PageSize = 128
	// MaxBatch is the most paths, changes or small fragments in one call, and MaxSmall the size of such a fragment.
	MaxBatch = 512
	MaxSmall = 1 << 20
	// MaxFragments bounds the fragments of a file, and the tasks of a job.
	MaxFragments = 1 << 20
	// MaxFragmentSize keeps the sum of any file's fragments within an int64.
	MaxFragmentSize = 1 << 42
	// MaxNumberedPins bounds the numbers that a client gives to a lease's pins.
	MaxNumberedPins = 1 << 14
	// MaxCopies bounds the replicas of a fragment.
	MaxCopies = 16
	// MaxSiteName bounds the name of a site.
	MaxSiteName = 255
	// MaxScript bounds a script that travels with its job.
	MaxScript = 1 << 20
	// HeadSize is how much of each stream of a task may ride up the tree.
	HeadSize = 64 << 10
)

// DefaultQueue is the queue of a job that names none. It always exists.
const DefaultQueue = "default"

// Exit codes that are not a program's own.
const (
	ExitFailure       = 125
	ExitNotExecutable = 126
	ExitNotFound      = 127
	ExitSignal        = 128
	ExitCancelled     = 130
)

// RandomBytes returns n bytes that cannot be guessed.
func RandomBytes(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}

// NewID returns a fresh ID under a lease.
func NewID(lease []byte) []byte {
	return slices.Concat(lease, RandomBytes(IDSize-LeaseIDSize))
}

// LeaseOf returns the lease that an ID was made under, or nil if it is no ID.
func LeaseOf(id []byte) []byte {
	if len(id) != IDSize {
		return nil
	}
	return id[:LeaseIDSize]
}

// Add counts a replica in.
func (s *Stock) Add(id []byte) {
	s.Replicas++
	s.Digest ^= DigestOf(id)
}

// DigestOf returns the random part of an ID.
func DigestOf(id []byte) uint64 { return binary.BigEndian.Uint64(id[LeaseIDSize:]) }

// UnderLease reports whether id was made under lease.
func UnderLease(id, lease []byte) bool {
	return len(lease) == LeaseIDSize && bytes.Equal(LeaseOf(id), lease)
}

// Bits of an inode's mode.
const (
	ModeSetuid = 0o4000
	ModeSetgid = 0o2000
	ModeSticky = 0o1000
	ModeBits   = ModeSetuid | ModeSetgid | ModeSticky | 0o777
)

// IsFile reports whether the inode is a regular file.
func (i *Inode) IsFile() bool {
	return i != nil && !i.Dir && i.Target == nil && i.Special == Inode_NONE
}

// Absent reports whether the fragment stands for an empty file, and so has no replica and needs none.
func (f *Fragment) Absent() bool { return f.Id == nil }

// HeaderDiffers reports whether the fragment has a header, and one other than that of the digest, if there is a digest.
func (f *Fragment) HeaderDiffers(digest []byte) bool {
	return digest != nil && f.HeaderSha256 != nil && !bytes.Equal(digest, f.HeaderSha256)
}

// Drained reports whether a draining node holds nothing and runs nothing.
func (n *NodeStatus) Drained() bool { return n.Draining && n.Replicas == 0 && n.SlotsUsed == 0 }

// Peer returns how to reach the node.
func (n *Node) Peer() *Peer {
	return &Peer{Id: n.Id, Name: n.Name, Address: n.Address, Host: n.Host, Site: n.Site}
}

// AttemptKey is an AttemptID that can key a map.
type AttemptKey struct {
	Job            uint64
	Index, Attempt uint32
}

// Key returns the ID as a map key.
func (a *AttemptID) Key() AttemptKey { return AttemptKey{a.GetJob(), a.GetIndex(), a.GetAttempt()} }

// ID returns the key as a message.
func (k AttemptKey) ID() *AttemptID {
	return &AttemptID{Job: k.Job, Index: k.Index, Attempt: k.Attempt}
}

// Extend returns head with the bytes of s that follow on from it.
func (s *Stream) Extend(head []byte) []byte {
	known := int64(len(head)) - s.GetHeadOffset()
	if known < 0 || known >= int64(len(s.GetHead())) || len(head) >= HeadSize {
		return head
	}
	return append(head, s.Head[known:]...)
}
