// Package machine reads how much memory and CPU the machine and the process's
// containers (cgroup v1 or v2) allow.
//
// A file that is missing or unreadable sets no limit. A Machine is immutable, so
// any goroutine may use it.
package machine

import (
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// A Machine reads /proc and the cgroup files below one root folder.
type Machine struct {
	root   string
	mounts []*mountinfo.Info
}

// A Pool is memory that the process draws on: the machine's, or a container's.
// Used leaves out the page cache, which the kernel drops before it kills.
type Pool struct{ Total, Used uintptr }

// Open finds the cgroup mounts. The root is "/" except in tests.
func Open(root string) *Machine {
	m := &Machine{root: root}
	m.mounts, _ = mountinfo.GetMountsFromReader(strings.NewReader(m.read("proc/self/mountinfo")),
		mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	return m
}

// Pools reads the machine's memory, and that of each enclosing container with a lower limit.
func (m *Machine) Pools() []Pool {
	var pools []Pool
	meminfo := m.read("proc/meminfo")
	total := field(meminfo, "MemTotal:") << 10
	if total > 0 {
		pools = append(pools, Pool{total, total - min(total, field(meminfo, "MemAvailable:")<<10)})
	} else {
		total = math.MaxInt64 / 2 // below cgroup v1's spelling of "no limit"
	}
	folders, version := m.cgroups("memory")
	for _, folder := range folders {
		limit := total
		for _, name := range version.memoryLimits {
			if value := number(m.read(folder, name), 0); value > 0 {
				limit = min(limit, value)
			}
		}
		if limit == total {
			continue
		}
		used, stat := number(m.read(folder, version.memoryUsage), 0), m.read(folder, "memory.stat")
		for _, name := range version.reclaimable {
			used -= min(used, field(stat, name))
		}
		pools = append(pools, Pool{limit, used})
	}
	return pools
}

// CPUs is the number of cores that the process may run on, or its lowest quota, rounded up.
func (m *Machine) CPUs() int {
	cpus := runtime.NumCPU()
	folders, version := m.cgroups("cpu")
	for _, folder := range folders {
		var words string
		for _, name := range version.cpuQuota {
			words += m.read(folder, name) + " "
		}
		if quota, period := number(words, 0), number(words, 1); quota > 0 && period > 0 {
			cpus = int(min(uintptr(cpus), (quota-1)/period+1))
		}
	}
	return cpus
}

// Resident is the process's RSS, and the part of it that no file backs.
func (m *Machine) Resident() (total, anonymous uintptr) {
	statm, page := m.read("proc/self/statm"), uintptr(os.Getpagesize())
	total = number(statm, 1) * page
	return total, total - min(total, number(statm, 2)*page)
}

// StrictOvercommit reports whether mapped but untouched memory counts against a fixed allowance.
func (m *Machine) StrictOvercommit() bool {
	return number(m.read("proc/sys/vm/overcommit_memory"), 0) == 2
}

func (m *Machine) read(path ...string) string {
	text, _ := os.ReadFile(filepath.Join(m.root, filepath.Join(path...)))
	return string(text)
}

// number is the word at index, or 0 if that is absent or no count, such as "max" and "-1".
func number(text string, index int) uintptr {
	words := strings.Fields(text)
	if index >= len(words) {
		return 0
	}
	value, _ := strconv.ParseUint(words[index], 10, 64)
	return uintptr(value)
}

// field is the number on the line that starts with the word name, or 0.
func field(text, name string) uintptr {
	for line := range strings.Lines(text) {
		if rest, found := strings.CutPrefix(line, name); found && strings.HasPrefix(rest, " ") {
			return number(rest, 0)
		}
	}
	return 0
}
