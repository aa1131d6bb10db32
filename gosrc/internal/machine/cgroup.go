package machine

import (
	"path/filepath"
	"slices"
	"strings"
)

// A cgroupVersion names the files and fields that differ between v1 and v2.
type cgroupVersion struct {
	fileSystem   string
	memoryLimits []string
	memoryUsage  string
	reclaimable  []string
	cpuQuota     []string // these hold the quota, then its period
}

var (
	cgroupV1 = cgroupVersion{
		fileSystem:   "cgroup",
		memoryLimits: []string{"memory.limit_in_bytes"},
		memoryUsage:  "memory.usage_in_bytes",
		reclaimable:  []string{"total_active_file", "total_inactive_file"},
		cpuQuota:     []string{"cpu.cfs_quota_us", "cpu.cfs_period_us"},
	}
	cgroupV2 = cgroupVersion{
		fileSystem:   "cgroup2",
		memoryLimits: []string{"memory.max", "memory.high"},
		memoryUsage:  "memory.current",
		reclaimable:  []string{"active_file", "inactive_file", "slab_reclaimable"},
		cpuQuota:     []string{"cpu.max"},
	}
)

// cgroups lists the folders of the process's cgroup and its visible ancestors.
// It looks afresh each time, because job schedulers move running processes.
func (m *Machine) cgroups(controller string) (folders []string, version *cgroupVersion) {
	path, version := m.membership(controller)
	for _, mount := range m.mounts {
		if mount.FSType != version.fileSystem || version == &cgroupV1 && !listed(controller, mount.VFSOptions) {
			continue
		}
		// A container without a cgroup namespace sees the host's path, but mounts only its own part.
		below, err := filepath.Rel(mount.Root, path)
		if err != nil || !filepath.IsLocal(below) {
			continue
		}
		for ; below != "."; below = filepath.Dir(below) {
			folders = append(folders, filepath.Join(mount.Mountpoint, below))
		}
		return append(folders, mount.Mountpoint), version
	}
	return nil, version
}

// membership prefers v1: on a host with both, a controller listed there is absent from v2.
func (m *Machine) membership(controller string) (path string, version *cgroupVersion) {
	for line := range strings.Lines(m.read("proc/self/cgroup")) {
		parts := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		switch {
		case len(parts) < 3:
		case listed(controller, parts[1]):
			return parts[2], &cgroupV1
		case parts[1] == "":
			path = parts[2]
		}
	}
	return path, &cgroupV2
}

func listed(name, commaSeparated string) bool {
	return slices.Contains(strings.Split(commaSeparated, ","), name)
}
