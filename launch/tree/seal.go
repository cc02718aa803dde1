// Package tree carries orders from the leader to the nodes and reports back, over sessions that stay open.
// Each node shares a key with the leader alone, and every message is sealed with it. So a relay can
// drop what it carries, but cannot read, forge, reorder or replay it.
package tree

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/minio/sha256-simd"
	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
)

const keySize = 32

type direction byte

const (
	down direction = iota
	up
	attached
)

// channel is one direction of a session. Its nonce counts messages, so each opens only in its turn.
type channel struct {
	aead  cipher.AEAD
	way   direction
	count uint64
	// scratch spares each nonce an allocation.
	scratch [12]byte
}

func newChannel(key []byte, way direction) (*channel, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCM(block)
	return &channel{aead: aead, way: way}, err
}

func (c *channel) nonce() []byte {
	c.count++
	return binary.BigEndian.AppendUint64(append(c.scratch[:0], byte(c.way), 0, 0, 0), c.count)
}

func (c *channel) seal(m proto.Message) ([]byte, error) {
	plain, err := proto.Marshal(m)
	if err != nil {
		return nil, err
	}
	return c.sealText(plain), nil
}

func (c *channel) sealText(plain []byte) []byte { return c.aead.Seal(nil, c.nonce(), plain, nil) }

func (c *channel) open(sealed []byte, m proto.Message) error {
	plain, err := c.aead.Open(nil, c.nonce(), sealed, nil)
	if err != nil {
		return fmt.Errorf("a message is forged or out of turn: %w", err)
	}
	return proto.Unmarshal(plain, m)
}

// Attachment is a message sealed once for all of its nodes. It crosses each link once.
type Attachment struct {
	sealed []byte
	key    *wire.AttachmentKey
}

// Attach seals a launch.
func Attach(launch *wire.Launch) (*Attachment, error) {
	return attachMessage(launch, "the job's description is over %d MiB; give it fewer whole files")
}

// AttachOrders seals orders that are the same for many nodes.
func AttachOrders(orders *wire.Orders) (*Attachment, error) {
	return attachMessage(orders, "what the job's nodes must share is over %d MiB")
}

func attachMessage(m proto.Message, tooLarge string) (*Attachment, error) {
	key := wire.RandomBytes(keySize)
	c, err := newChannel(key, attached)
	if err != nil {
		return nil, err
	}
	sealed, err := c.seal(m)
	if err != nil {
		return nil, err
	}
	if len(sealed) > packetTarget {
		return nil, wire.Faultf(wire.Fault_LIMIT, tooLarge, packetTarget>>20)
	}
	// The job's other nodes know the key too, so the letter vouches for the very bytes.
	sum := sha256.Sum256(sealed)
	_, orders := m.(*wire.Orders)
	return &Attachment{sealed: sealed, key: &wire.AttachmentKey{Key: key, Sha256: sum[:], Orders: orders}}, nil
}

func openAttachment(sealed []byte, key *wire.AttachmentKey, into proto.Message) error {
	if sum := sha256.Sum256(sealed); !bytes.Equal(sum[:], key.Sha256) {
		return errors.New("an attachment is forged")
	}
	c, err := newChannel(key.Key, attached)
	if err != nil {
		return err
	}
	return c.open(sealed, into)
}
