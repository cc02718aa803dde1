package agent

import (
	"encoding/hex"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/minio/sha256-simd"

	"gridfield/fsnode/store"
	"gridfield/internal/wire"
)

// cacheLife is how long a cached file outlives the last job that asked for it.
const cacheLife = 30 * time.Minute

// cache keeps whole files between jobs. Jobs hold hard links, so dropping an entry never harms one.
type cache struct {
	dir     string
	store   *store.Store
	mu      sync.Mutex
	entries map[string]*cached
}

type cached struct {
	// mu is held while the file is checked or made, so that it is fetched once.
	mu     sync.Mutex
	digest *wire.Fragment
	// Guarded by the cache's mu.
	users int
	used  time.Time
}

func newCache(dir string, s *store.Store) *cache {
	return &cache{dir: dir, store: s, entries: map[string]*cached{}}
}

// taker links or copies a file that has passed its check.
type taker func(cached *os.File, digest *wire.Fragment) error

// with hands take the file with that key. If it is absent or damaged, fetch makes it.
func (c *cache) with(key []byte, fetch func(cached string) (*wire.Fragment, error), take taker) error {
	sum := sha256.Sum256(key)
	file := filepath.Join(c.dir, hex.EncodeToString(sum[:]))
	entry := c.use(file)
	defer c.leave(file, entry)
	entry.mu.Lock()
	defer entry.mu.Unlock()
	cached, err := os.Open(file)
	if err != nil || entry.digest == nil || store.Check(cached, entry.digest) != nil {
		cached.Close()
		_ = os.Remove(file)
		if entry.digest, err = fetch(file); err != nil {
			return err
		}
		if cached, err = os.Open(file); err != nil {
			return err
		}
	}
	defer cached.Close()
	return take(cached, entry.digest)
}

func (c *cache) use(file string) *cached {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[file] == nil {
		c.entries[file] = &cached{}
	}
	c.entries[file].users++
	return c.entries[file]
}

func (c *cache) leave(file string, entry *cached) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry.users--
	entry.used = time.Now()
	time.AfterFunc(cacheLife, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if time.Since(entry.used) >= cacheLife {
			c.drop(file, entry)
		}
	})
}

func (c *cache) drop(file string, entry *cached) {
	if entry.users == 0 && c.entries[file] == entry {
		delete(c.entries, file)
		_ = os.Remove(file)
	}
}

// makeRoom empties the cache if size more bytes would not fit otherwise.
func (c *cache) makeRoom(size int64) error {
	if c.store.Room(size) == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for file, entry := range c.entries {
		c.drop(file, entry)
	}
	return c.store.Room(size)
}
