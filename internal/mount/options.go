package mount

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"gridfield/internal/names"
)

// Options say what is mounted, and how.
type Options struct {
	// Root is the cluster's directory that is shown.
	Root string
	// Source is what df calls the filesystem, if not by its root.
	Source                       string
	ReadOnly, AllowOther, NoExec bool
	// Cover lets the mount hide what is in its directory.
	Cover bool
	// UID and GID are shown for the user's files.
	UID, GID uint32
	// How long the kernel may go by what it has been told of attributes, and of names.
	AttributeLife, NameLife time.Duration
	// Debug logs every request.
	Debug bool
}

// DefaultOptions are for the whole cluster, for this account alone.
func DefaultOptions() Options {
	return Options{Root: "/", UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()), AttributeLife: time.Second, NameLife: time.Second}
}

// alwaysSo are the options of other FUSE filesystems that ask for what this one does anyway, or that only fstab reads.
var alwaysSo = []string{
	"", "defaults", "default_permissions", "nosuid", "nodev", "noatime", "relatime", "use_ino", "hard_remove", "big_writes",
	"atomic_o_trunc", "auto_cache", "modules=subdir", "_netdev", "nofail", "noauto",
}

// Set takes a list of options as mount's -o does.
func (o *Options) Set(list string) error {
	for option := range strings.SplitSeq(list, ",") {
		if err := o.set(strings.TrimSpace(option)); err != nil {
			return fmt.Errorf("%s: %w", names.Quote(option), err)
		}
	}
	return nil
}

func (o *Options) set(option string) (err error) {
	switch key, value, _ := strings.Cut(option, "="); {
	case slices.Contains(alwaysSo, option):
	case option == "ro" || option == "rw":
		o.ReadOnly = option == "ro"
	case option == "noexec" || option == "exec":
		o.NoExec = option == "noexec"
	case option == "allow_other":
		o.AllowOther = true
	case option == "nonempty":
		o.Cover = true
	case option == "debug":
		o.Debug = true
	case option == "suid" || option == "dev":
		return errors.New("any user of the cluster could then become root here")
	case key == "subdir" || key == "gfarmfs_root":
		o.Root = value
	case key == "fsname":
		o.Source = value
	case key == "uid":
		o.UID, err = parseID(value)
	case key == "gid":
		o.GID, err = parseID(value)
	case key == "attr_timeout":
		o.AttributeLife, err = parseLife(value)
	case key == "entry_timeout":
		o.NameLife, err = parseLife(value)
	default:
		return errors.New("there is no such option")
	}
	return err
}

func parseID(text string) (uint32, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil || id >= noAccount {
		return 0, fmt.Errorf("want a number below %d", noAccount)
	}
	return uint32(id), nil
}

func parseLife(text string) (time.Duration, error) {
	const longest = 3600
	seconds, err := strconv.ParseFloat(text, 64)
	if inRange := seconds >= 0 && seconds <= longest; err != nil || !inRange {
		return 0, fmt.Errorf("want seconds, from 0 to %d", longest)
	}
	return time.Duration(seconds * float64(time.Second)), nil
}
