package wire

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/proto"
)

// Limits of a workflow. It has at most MaxFragments tasks.
const (
	MaxFlowFiles = 1 << 21
	// MaxStepOutputs is what can be published in one commit.
	MaxStepOutputs = 2000
	// MaxHeaderLines bounds the header of a step's outputs.
	MaxHeaderLines = 1 << 16
	// MaxStepFragments bounds the fragments that one task reads.
	MaxStepFragments = 100_000
	// MaxStepCommand bounds a command with its variables.
	MaxStepCommand  = 2 << 20
	MaxFlowPages    = 2048
	MaxFlowPageSize = 3 << 20
	// MaxFlowSize bounds all the pages together.
	MaxFlowSize = 512 << 20
	// MaxOutlineSize is that of the largest outline which is kept. A larger workflow runs without one.
	MaxOutlineSize = 3 << 20
)

// TooLarge reports whether the page is past its limit.
func (p *FlowPage) TooLarge() bool { return proto.Size(p) > MaxFlowPageSize }

// FlowContent returns the content in which a workflow stages a path. Only its lease differs from run to run.
func FlowContent(lease, path []byte) []byte {
	return binary.BigEndian.AppendUint64(slices.Clone(lease), PathDigest(path))
}

// PathDigest is the DigestOf a path's FlowContent. Its top bit sets it apart from a job's logs.
func PathDigest(path []byte) uint64 {
	sum := sha256.Sum256(path)
	return binary.BigEndian.Uint64(sum[:]) | 1<<63
}
