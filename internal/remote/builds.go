package remote

import (
	"cmp"
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"gridfield/internal/names"
)

// Go's names for what uname and an ELF header call a processor.
var (
	archOfUname = map[string]string{"x86_64": "amd64", "aarch64": "arm64"}
	archOfELF   = map[elf.Machine]string{
		elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64", elf.EM_PPC64: "ppc64le", elf.EM_RISCV: "riscv64", elf.EM_S390: "s390x",
	}
)

// Builds finds the gfd for each kind of host.
type Builds struct {
	// GFD is this machine's own. Those for others lie beside it, as gfd-linux-ARCH.
	GFD string

	mu    sync.Mutex
	found map[string]*build
}

type build struct {
	path, sum string
	size      int64
}

func (b *Builds) choose(system, machine string) (*build, error) {
	if system != "Linux" {
		return nil, fmt.Errorf("it runs %s, and a node needs Linux", names.Quote(system))
	}
	arch := cmp.Or(archOfUname[machine], machine)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.found[arch] != nil {
		return b.found[arch], nil
	}
	beside := filepath.Join(filepath.Dir(b.GFD), "gfd-linux-"+filepath.Base(arch))
	for _, path := range []string{b.GFD, beside} {
		if archOf(path) != arch {
			continue
		}
		found, err := describe(path)
		if b.found == nil {
			b.found = map[string]*build{}
		}
		b.found[arch] = found
		return found, err
	}
	return nil, fmt.Errorf("it needs gfd for linux/%s; put that build at %s", names.Quote(arch), names.Quote(beside))
}

func archOf(path string) string {
	program, err := elf.Open(path)
	if err != nil {
		return ""
	}
	defer program.Close()
	return archOfELF[program.Machine]
}

func describe(path string) (*build, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	if err != nil {
		return nil, err
	}
	return &build{path: path, sum: hex.EncodeToString(hash.Sum(nil)), size: size}, nil
}

// origin is where a host that shares this machine's files would find the build.
func (b *build) origin() string {
	if strings.Contains(b.path, "\n") {
		return ""
	}
	return b.path
}
