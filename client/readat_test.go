package client_test

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"testing"

	"gridfield/client"
)

// The readers together need more than the cache holds.
func TestReadersOfOneClientShareItsCache(t *testing.T) {
	name, data, header := unique("read"), noise(9<<20), 1
	must(t, errOf(owner.Put(t.Context(), name, bytes.NewReader(data), client.PutOptions{Split: "fixed:9", Header: &header, Fragments: 3, Copies: 3})))
	var readers sync.WaitGroup
	for i := range uint64(16) {
		file := open(t, owner, name)
		if i%4 > 0 {
			// A node that is named is not read directly.
			file.From = "n1"
		}
		for j := range uint64(2) {
			readers.Go(func() {
				random, buf := rand.New(rand.NewPCG(i, j)), make([]byte, 600_000)
				for offset, reads := 0, 0; reads < 60; reads++ {
					if random.IntN(10) == 0 || offset == len(data) {
						offset = random.IntN(len(data))
					}
					want := data[offset:min(len(data), offset+1+random.IntN(len(buf)>>random.IntN(8)))]
					if n, err := file.ReadAt(buf[:len(want)], int64(offset)); err != nil || !bytes.Equal(buf[:n], want) {
						t.Errorf("%d bytes at %d: got %d others, and %v", len(want), offset, n, err)
						return
					}
					offset += len(want)
				}
			})
		}
	}
	readers.Wait()
}
