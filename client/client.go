// Package client is the Go library for a Gridfield cluster: its files, its jobs and its nodes.
// The commands gf and gfrun are built on it.
package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"

	"gridfield/internal/names"
	"gridfield/internal/session"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
)

// Errors match these with errors.Is, as well as fs.ErrNotExist, fs.ErrExist, fs.ErrPermission and fs.ErrInvalid.
var (
	ErrUnavailable error = wire.Faultf(wire.Fault_UNAVAILABLE, "a server or node cannot be reached")
	// ErrNoServer is the kind of ErrUnavailable in which no call can succeed.
	ErrNoServer error = session.ErrNoServer
	// ErrUnanswered comes with ErrUnavailable when a change had been sent, and so may yet be done.
	ErrUnanswered error = session.ErrUnanswered

	ErrCorrupt  error = wire.Faultf(wire.Fault_CORRUPT, "no copy passes its check")
	ErrNoSpace  error = wire.Faultf(wire.Fault_NO_SPACE, "a disk is full")
	ErrLimit    error = wire.Faultf(wire.Fault_LIMIT, "a stated limit is passed")
	ErrQuota    error = wire.Faultf(wire.Fault_QUOTA, "%s", wire.Reasons[wire.Fault_QUOTA])
	ErrNotEmpty error = wire.Faultf(wire.Fault_NOT_EMPTY, "%s", wire.Reasons[wire.Fault_NOT_EMPTY])
	ErrLoop     error = wire.Faultf(wire.Fault_LOOP, "%s", wire.Reasons[wire.Fault_LOOP])
	ErrIsDir    error = wire.Faultf(wire.Fault_IS_DIR, "is a directory")
	ErrNotDir   error = wire.Faultf(wire.Fault_NOT_DIR, "not a directory")
	// ErrStale and ErrNoXattr are kinds of fs.ErrNotExist.
	ErrStale   error = wire.Faultf(wire.Fault_STALE, "%s", wire.Reasons[wire.Fault_STALE])
	ErrNoXattr error = wire.Faultf(wire.Fault_NO_XATTR, "no such attribute")
)

// Client is one user's connection to a cluster. It is safe for concurrent use.
type Client struct {
	Editor
	profile   session.Profile
	meta      *session.MetaConn
	fragments *transfer.Client
	stdio     *session.Pool
	user      string
	creds     *session.Credentials
	blocks    blockCache
	desks     desks
	// unsaved is why a renewed certificate is not in the profile's file.
	unsaved atomic.Pointer[error]
}

// New returns a client for the profile that GF_CONFIG names, or else for the user's default cluster.
func New() (*Client, error) {
	if profile := os.Getenv(session.ProfileVariable); profile != "" {
		c, err := FromProfile(profile)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", session.ProfileVariable, err)
		}
		return c, nil
	}
	profile, err := session.DefaultProfilePath()
	if _, missing := os.Stat(profile); err != nil || errors.Is(missing, fs.ErrNotExist) {
		return nil, wire.Faultf(wire.Fault_UNAVAILABLE, "there is no cluster yet; start one with: gf up, or set %s", session.ProfileVariable)
	}
	return FromProfile(profile)
}

// FromProfile returns a client for the profile in a file. It connects on first use, and renews the file's
// certificate when that is due.
func FromProfile(file string) (*Client, error) {
	profile, err := session.ReadProfile(file)
	if err != nil {
		return nil, err
	}
	creds, err := profile.Credentials()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", names.Quote(file), err)
	}
	c := &Client{fragments: transfer.NewClient(creds), stdio: creds.NewPool(session.Stdio), user: creds.Self.Name, creds: creds}
	c.fragments.Site, c.fragments.GuessSite = os.Getenv("GF_SITE"), nearestSite
	c.Editor, c.profile = Editor{c, c.changeOne}, profile
	if profile.User != "" {
		c.user = profile.User
	}
	c.meta = creds.DialMeta(profile.Servers, profile.Token)
	c.meta.OnServers = func(servers []string) {
		// The profile then outlives the servers that it was made with. One that names none of them goes by a tunnel, and stays so.
		if creds.Self.Role == session.User && !session.SameServers(profile.Servers, servers) && session.ShareServer(profile.Servers, servers) {
			_ = creds.SaveServers(file, servers)
		}
	}
	c.meta.OnRenewal = func(pair session.KeyPair) {
		// A task's file is its node's to renew. One that cannot be written serves while it is valid, and Diagnose says so.
		if creds.Self.Role != session.User {
			return
		} else if err := creds.SaveRenewal(file, pair); err != nil {
			c.unsaved.Store(&err)
		}
	}
	return c, nil
}

// Close ends the client's connections, and with them any job that it is running.
func (c *Client) Close() error {
	c.desks.close()
	c.fragments.Close()
	c.stdio.Close()
	c.meta.Close()
	return nil
}

// User returns the name of the user for whom the client acts.
func (c *Client) User() string { return c.user }

// Abs returns the clean, absolute form of a cluster path, which may start with gf: or gfarm:.
// A relative path starts at the user's home. Every method takes paths in any of these forms.
func (c *Client) Abs(name string) (string, error) {
	rest, _ := names.CutScheme(name)
	switch _, _, anchored := names.CutAnchor(name); {
	case anchored:
		return name, names.Check(name)
	case rest == "":
		return "", wire.Faultf(wire.Fault_INVALID, "%s: the cluster path is empty", names.Quote(name))
	case rest != name && strings.HasPrefix(rest, "//") && !strings.HasPrefix(rest, "///"):
		return "", wire.Faultf(wire.Fault_INVALID, "%s: a cluster path names no server; write gf:/PATH", names.Quote(name))
	case !path.IsAbs(rest):
		rest = "/home/" + c.user + "/" + rest
	}
	rest = path.Clean(rest)
	_, err := names.Split(rest)
	return rest, err
}

// NamesDir reports whether a path is written as only a directory's can be, such as with a slash at its end.
func NamesDir(name string) bool {
	rest, _ := names.CutScheme(name)
	last := rest[strings.LastIndexByte(rest, '/')+1:]
	return rest != "" && (last == "" || last == "." || last == "..")
}

// rows yields the rows of a streamed listing, and then its error if it has one.
func rows[Batch, Row any](
	ctx context.Context, c *Client, call func(context.Context) (grpc.ServerStreamingClient[Batch], error), unpack func(*Batch) []Row,
) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := call(ctx)
		for err == nil {
			var batch *Batch
			if batch, err = stream.Recv(); err != nil {
				break
			}
			for _, row := range unpack(batch) {
				if !yield(row, nil) {
					return
				}
			}
		}
		if !errors.Is(err, io.EOF) {
			failed[Row](c.meta.Explain(err))(yield)
		}
	}
}

func convert[From, To any](from []From, each func(From) To) []To {
	var to []To
	for _, item := range from {
		to = append(to, each(item))
	}
	return to
}

// text makes a name fit for a field that must be UTF-8. No such name exists, so the server's error can show it.
func text(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }

func failed[Row any](err error) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		var none Row
		yield(none, err)
	}
}
