package client_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"gridfield/client"
)

// addUser returns a user who may run tasks, so that only permissions stand in their way.
func addUser(t *testing.T, name string) *client.Client {
	local, err := user.Current()
	must(t, err)
	profile, err := owner.AddUser(t.Context(), client.User{Name: name, Account: local.Username, AllowRoot: true})
	file := filepath.Join(t.TempDir(), "profile.json")
	must(t, err, os.WriteFile(file, profile, 0o600))
	c, err := client.FromProfile(file)
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func TestPrivateFilesStayPrivate(t *testing.T) {
	t.Parallel()
	ctx, ann, bob, shared := t.Context(), addUser(t, unique("ann")), addUser(t, unique("bob")), unique("/shared")
	home := "/home/" + ann.User()
	must(t, owner.Mkdir(ctx, shared, fs.ModeSticky|0o777), bob.Mkdir(ctx, shared+"/bobs", 0o777), ann.Mkdir(ctx, shared+"/bobs/anns", 0o700))
	// One is hidden by its own mode, and the others by their directories'.
	secrets := map[string]fs.FileMode{shared + "/secret": 0o600, home + "/secret": 0o666, shared + "/bobs/anns/secret": 0o666}
	run := func(job client.Job) error { return errOf(bob.Run(ctx, job)) }
	for secret, mode := range secrets {
		put(t, ann, secret, "secret", client.PutOptions{Mode: mode})
		must(t, bob.Symlink(ctx, secret, "link", client.Replace))
		for what, err := range map[string]error{
			"open":         errOf(bob.Open(ctx, secret)),
			"open a link":  errOf(bob.Open(ctx, "link")),
			"xattrs":       errOf(bob.Xattrs(ctx, secret)),
			"copy":         bob.Copy(ctx, secret, "mine", client.CopyOptions{}),
			"link":         bob.Link(ctx, secret, "mine", client.Refuse),
			"rename":       bob.Rename(ctx, secret, "mine", client.Refuse),
			"rename over":  bob.Rename(ctx, "link", secret, client.Replace),
			"put":          errOf(bob.Put(ctx, secret, strings.NewReader("x"), client.PutOptions{})),
			"put nothing":  errOf(bob.Put(ctx, secret, strings.NewReader(""), client.PutOptions{})),
			"put like":     errOf(bob.Put(ctx, "mine", strings.NewReader("x"), client.PutOptions{Like: secret})),
			"chmod":        bob.Chmod(ctx, secret, 0o777),
			"chown":        bob.Chown(ctx, secret, bob.User(), ""),
			"remove":       bob.Remove(ctx, secret),
			"remove all":   bob.RemoveAll(ctx, filepath.Dir(secret)),
			"run on":       run(client.Job{Args: []string{"cat", "gf:" + secret}}),
			"run on links": run(client.Job{Args: []string{"cat"}, Inputs: []string{"."}}),
			"run into":     run(client.Job{Args: []string{"true"}, StdoutPath: secret}),
		} {
			if !errors.Is(err, fs.ErrPermission) {
				t.Errorf("%s %s: %v", what, secret, err)
			}
		}
	}
	for _, err := range []error{
		errOf(bob.Stat(ctx, home+"/missing")), errOf(collect(bob.List(ctx, home))), errOf(collect(bob.Walk(ctx, home))),
		errOf(collect(bob.Glob(ctx, home+"/*"))), bob.RemoveAll(ctx, shared+"/bobs"), bob.RemoveUser(ctx, ann.User()),
		errOf(bob.AddUser(ctx, client.User{Name: "mole", Admin: true})), bob.AddToGroup(ctx, ann.User(), bob.User()),
	} {
		is(t, err, fs.ErrPermission)
	}
	for secret := range secrets {
		equal(t, get(t, ann, secret), "secret")
	}
	must(t, ann.Chmod(ctx, shared+"/secret", 0o640), owner.AddToGroup(ctx, ann.User(), bob.User()))
	equal(t, get(t, bob, shared+"/secret"), "secret")
}

func TestRemoveAllTakesOnlyTheTreeThatWasChecked(t *testing.T) {
	t.Parallel()
	ctx, bob, shared := t.Context(), addUser(t, unique("bob")), unique("/shared")
	put(t, owner, shared+"/d/kept", "kept", client.PutOptions{})
	must(t, owner.Chmod(ctx, shared, 0o777))
	for range 20 {
		// Many entries make the check last long enough for the link to be turned during it.
		batch := bob.NewBatch(func(err error) { t.Error(err) })
		must(t, batch.MkdirAll(ctx, "own/d"+strings.Repeat("/d", 200), 0o700), batch.Symlink(ctx, "own", "link", client.Replace), batch.Flush(ctx))
		var both sync.WaitGroup
		both.Go(func() { _ = bob.RemoveAll(ctx, "link/d") })
		must(t, bob.Symlink(ctx, shared, "link", client.Replace))
		both.Wait()
		must(t, errOf(owner.Stat(ctx, shared+"/d/kept")))
	}
}

func TestRemovedUserIsLockedOut(t *testing.T) {
	t.Parallel()
	ctx, ann := t.Context(), addUser(t, unique("ann"))
	put(t, ann, "file", "text", client.PutOptions{})
	file, writer := open(t, ann, "file"), ann.Create(ctx, "file", client.PutOptions{})
	must(t, file.Copy(ctx, io.Discard), errOf(io.WriteString(writer, "other text")), owner.RemoveUser(ctx, ann.User()))
	lockedOut := func() {
		t.Helper()
		var got bytes.Buffer
		equal(t, []any{file.Copy(ctx, &got) != nil, got.String(), writer.Close() != nil}, []any{true, "", true})
		is(t, errOf(ann.Stat(ctx, "/")), fs.ErrPermission)
	}
	lockedOut()
	// A new profile gets the files back, and does not revive the old one.
	equal(t, get(t, addUser(t, ann.User()), "file"), "text")
	lockedOut()
}

func TestQuota(t *testing.T) {
	t.Parallel()
	ctx, ann := t.Context(), addUser(t, unique("ann"))
	must(t, owner.SetQuota(ctx, client.Quota{Name: ann.User(), MaxBytes: new(int64(10)), MaxFiles: new(int64(3))}))
	put(t, ann, "file", "123456", client.PutOptions{})
	small := []client.Transfer{{From: tree{"a": "12345", "b": "12345"}.write(t, t.TempDir()), To: "."}}
	for _, err := range []error{
		errOf(ann.Put(ctx, "file", bytes.NewReader(noise(11)), client.PutOptions{})),
		errOf(ann.Put(ctx, "other", strings.NewReader("12345"), client.PutOptions{})),
		errOf(ann.PutFiles(ctx, small, client.TreeOptions{Recursive: true}, client.PutOptions{})),
		errOf(ann.Run(ctx, client.Job{Args: []string{"/bin/echo", "12345"}, StdoutPath: "out"})),
		ann.Copy(ctx, "file", "copy", client.CopyOptions{}),
		ann.MkdirAll(ctx, "a/b", 0o700),
	} {
		is(t, err, client.ErrQuota)
	}
	is(t, ann.SetQuota(ctx, client.Quota{Name: ann.User(), MaxBytes: new(client.NoLimit)}), fs.ErrPermission)
	equal(t, get(t, ann, "file"), "123456")
	put(t, ann, "file", "1234567890", client.PutOptions{})
	accounts, err := ann.Accounts(ctx)
	must(t, err)
	equal(t, []int64{accounts.Quotas[0].Bytes, accounts.Quotas[0].Files}, []int64{10, 2})
}
