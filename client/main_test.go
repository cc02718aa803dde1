package client_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"gridfield/client"
	"gridfield/internal/cli/gfd"
	"gridfield/internal/cluster"
)

// All tests share one cluster, which client.New finds. owner made it.
var (
	clusterDir string
	owner      *client.Client
	serial     atomic.Int64
)

// The test binary is also the daemon, so that -race covers it.
func TestMain(m *testing.M) {
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1")
	testscript.Main(withCluster{m}, map[string]func(){"gfd": func() { os.Exit(gfd.Main(os.Args[1:])) }})
}

type withCluster struct{ *testing.M }

func (m withCluster) Run() int {
	code, err := m.run()
	if err != nil {
		log.Print(err)
		return 1
	}
	return code
}

func (m withCluster) run() (code int, err error) {
	if clusterDir, err = os.MkdirTemp("", "gf"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(clusterDir)
	up, err := cluster.Up(context.Background(), cluster.Dir(clusterDir), cluster.Options{Nodes: 3, Slots: 2, Tethered: true})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, up.Stop(), crashes()) }()
	_ = os.Setenv("GF_CONFIG", up.Dir.Profile())
	if owner, err = client.New(); err != nil {
		return 0, err
	}
	defer owner.Close()
	return m.M.Run(), nil
}

func crashes() error {
	logs, err := filepath.Glob(filepath.Join(clusterDir, "*", "log"))
	for _, name := range logs {
		text, _ := os.ReadFile(name)
		if crash := regexp.MustCompile(`(?ms)^(panic|fatal error|WARNING: DATA RACE).*`).Find(text); crash != nil {
			return fmt.Errorf("%s: %s", name, crash)
		}
	}
	return err
}

// tester is what testing and rapid have in common.
type tester interface {
	Helper()
	Fatalf(string, ...any)
	Cleanup(func())
	Context() context.Context
}

func must(t tester, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatalf("%v", err)
	}
}

func equal[T any](t tester, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %.300s, want %.300s", fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func is(t tester, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func says(t tester, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got the error %v, want %q", err, want)
	}
}

func errOf[T any](_ T, err error) error { return err }

// unique returns a name that no other test has, even in a repeated run.
func unique(prefix string) string { return fmt.Sprint(prefix, serial.Add(1)) }

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func put(t tester, c *client.Client, name, text string, options client.PutOptions) {
	t.Helper()
	must(t, errOf(c.Put(t.Context(), name, strings.NewReader(text), options)))
}

func open(t tester, c *client.Client, name string) *client.File {
	t.Helper()
	file, err := c.Open(t.Context(), name)
	must(t, err)
	t.Cleanup(func() { file.Close() })
	return file
}

func get(t tester, c *client.Client, name string) string {
	t.Helper()
	var got strings.Builder
	must(t, open(t, c, name).Copy(t.Context(), &got))
	return got.String()
}

func collect[T any](rows func(func(T, error) bool)) (all []T, failure error) {
	for row, err := range rows {
		all, failure = append(all, row), cmp.Or(failure, err)
	}
	return all, failure
}

func locations(t tester, file *client.File) []client.Fragment {
	t.Helper()
	fragments, err := collect(file.Locations(t.Context()))
	must(t, err)
	return fragments
}

// stream hides all but Read, which gives at most size bytes.
type stream struct {
	io.Reader
	size int
}

func (s stream) Read(p []byte) (int, error) { return s.Reader.Read(p[:min(len(p), s.size)]) }

// damage changes one byte in every replica of a fragment.
func damage(t tester, fragment client.Fragment, offset int) {
	for _, node := range fragment.Nodes {
		name := filepath.Join(clusterDir, node, "fragments", fragment.ID)
		data, err := os.ReadFile(name)
		must(t, err, os.Chmod(name, 0o600))
		file, err := os.OpenFile(name, os.O_WRONLY, 0)
		must(t, err)
		must(t, errOf(file.WriteAt([]byte{^data[offset]}, int64(offset))), file.Close())
	}
}
