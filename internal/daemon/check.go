package daemon

import (
	"gridfield/fsnode/store"
	"gridfield/internal/session"
)

// Check fails if this program could not start from the config, the settings and the disks of the daemon in path.
// It changes nothing, and so may run beside that daemon.
func Check(path string) error {
	dir, err := canonical(path)
	if err != nil {
		return err
	}
	config, err := dir.Config()
	if err != nil {
		return err
	}
	creds, err := config.Profile.Credentials()
	if err != nil {
		return err
	}
	settings, err := dir.Settings()
	if err != nil || creds.Self.Role != session.Node {
		return err
	}
	return store.CheckDisks(string(dir), settings.Disks...)
}

// WithDisks calls join if the disks are fit for a new node in dir, and then marks them as that node's.
// So a disk that is no longer mounted when the node first starts is known for what it is.
func WithDisks(dir string, disks []string, join func() error) error {
	if len(disks) == 0 {
		return join()
	} else if err := store.CheckDisks(dir, disks...); err != nil {
		return err
	} else if err := join(); err != nil {
		return err
	}
	_, err := store.Open(dir, disks...)
	return err
}
