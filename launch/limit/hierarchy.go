package limit

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// hierarchy is a tree of cgroups that has the memory controller, the CPU controller or both.
type hierarchy struct {
	// own is the directory of the daemon's cgroup, and mount that of the highest one in sight.
	own, mount      string
	v2, memory, cpu bool
	// refuge is the cgroup to which the daemon has moved, if it had to leave its own.
	refuge string
}

func ownHierarchies() []*hierarchy {
	return findHierarchies(readText("/proc/self/cgroup"), readText("/proc/self/mountinfo"))
}

// findHierarchies takes the text of a process's cgroup and mountinfo files.
func findHierarchies(memberships, mounts string) (found []*hierarchy) {
	for line := range strings.Lines(memberships) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) < 3 {
			continue
		}
		controllers := strings.Split(fields[1], ",")
		h := locate(mounts, controllers[0], fields[2])
		if h == nil {
			continue
		}
		if h.v2 {
			controllers = strings.Fields(readText(h.own + "/cgroup.controllers"))
		}
		if h.memory, h.cpu = slices.Contains(controllers, "memory"), slices.Contains(controllers, "cpu"); h.memory || h.cpu {
			found = append(found, h)
		}
	}
	return found
}

// locate finds where a cgroup is mounted. Version 2 is that of no controller in particular.
func locate(mounts, controller, path string) *hierarchy {
	for line := range strings.Lines(mounts) {
		mount, filesystem, _ := strings.Cut(line, " - ")
		place, kind := strings.Fields(mount), strings.Fields(filesystem)
		if len(place) < 5 || len(kind) < 3 {
			continue
		}
		v2 := kind[0] == "cgroup2" && controller == ""
		if !v2 && (kind[0] != "cgroup" || !slices.Contains(strings.Split(kind[2], ","), controller)) {
			continue
		}
		if below, inSight := strings.CutPrefix(path+"/", strings.TrimSuffix(place[3], "/")+"/"); inSight && !strings.HasPrefix(below, "../") {
			return &hierarchy{own: filepath.Join(place[4], below), mount: place[4], v2: v2}
		}
	}
	return nil
}

// HostMemory returns the machine's memory, or the limit of this process's cgroup if that is lower.
func HostMemory() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info)
	return lowestLimit(ownHierarchies(), int64(info.Totalram)*int64(info.Unit))
}

func lowestLimit(hierarchies []*hierarchy, lowest int64) int64 {
	for _, h := range hierarchies {
		for dir := h.own; len(dir) >= len(h.mount) && dir != "/"; dir = filepath.Dir(dir) {
			for _, name := range []string{"memory.max", "memory.limit_in_bytes"} {
				if limit := readNumber(dir + "/" + name); limit > 0 {
					lowest = min(lowest, limit)
				}
			}
		}
	}
	return lowest
}

// claim returns the hierarchies in which the daemon can make cgroups for its tasks.
func claim(hierarchies []*hierarchy, prefix string) []*hierarchy {
	return slices.DeleteFunc(hierarchies, func(h *hierarchy) bool {
		if unix.Access(h.own, unix.W_OK) != nil || unix.Access(h.own+"/cgroup.procs", unix.W_OK) != nil {
			return true
		}
		return h.v2 && (!canStartIn(h.own) || !h.handsDown() && !h.vacate(prefix+"daemon"))
	})
}

// canStartIn reports whether the kernel, and any filter on system calls, lets a process be born in a cgroup.
func canStartIn(dir string) bool {
	cgroup, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer cgroup.Close()
	_, err = syscall.ForkExec(os.DevNull+"/none", nil, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}})
	return errors.Is(err, syscall.ENOTDIR)
}

func (h *hierarchy) controllers() (names []string) {
	if h.memory {
		names = append(names, "memory")
	}
	if h.cpu {
		names = append(names, "cpu")
	}
	return names
}

// handsDown reports whether the cgroups beneath the daemon's have its controllers already.
func (h *hierarchy) handsDown() bool {
	handed := strings.Fields(readText(h.own + "/cgroup.subtree_control"))
	return !slices.ContainsFunc(h.controllers(), func(name string) bool { return !slices.Contains(handed, name) })
}

func (h *hierarchy) switchControllers(sign string) error {
	return write(h.own, "cgroup.subtree_control", sign+strings.Join(h.controllers(), " "+sign))
}

// vacate moves the daemon into a cgroup beneath its own, since in version 2 only one with no processes can hand
// its controllers down. It does so only if the daemon is alone there.
func (h *hierarchy) vacate(name string) bool {
	self, refuge := strconv.Itoa(os.Getpid()), filepath.Join(h.own, name)
	if strings.TrimSpace(readText(h.own+"/cgroup.procs")) != self {
		return false
	}
	if err := os.Mkdir(refuge, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
		return false
	}
	h.refuge = refuge
	if write(refuge, "cgroup.procs", self) != nil || h.switchControllers("+") != nil {
		h.reoccupy()
	}
	return h.refuge != ""
}

// reoccupy undoes vacate, as far as it can.
func (h *hierarchy) reoccupy() {
	if h.refuge != "" {
		_ = errors.Join(h.switchControllers("-"), write(h.own, "cgroup.procs", os.Getpid()), syscall.Rmdir(h.refuge))
		h.refuge = ""
	}
}
