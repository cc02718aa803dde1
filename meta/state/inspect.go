package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
)

// Inspect looks in dir for the damage that Open would not return as an error. Badger panics at a table that is cut short,
// in a goroutine of its own. Without its manifest it drops every table in silence, and may keep the applied index.
func Inspect(dir string) (err error) {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a table in %s cannot be read", dir)
		}
	}()
	file, err := os.Open(filepath.Join(dir, badger.ManifestFilename))
	if err != nil {
		return err
	}
	defer file.Close()
	manifest, _, err := badger.ReplayManifestFile(file, 0, badger.DefaultOptions(dir).WithLogger(badgerLog{}))
	if err != nil {
		return err
	}
	for id := range manifest.Tables {
		data, err := os.ReadFile(table.NewFilename(id, dir))
		if err == nil {
			_, err = table.OpenInMemoryTable(data, id, &table.Options{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
