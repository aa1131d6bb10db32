package machine

import (
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
)

const gib = 1 << 30

type files map[string]string

func (f files) with(more files) files {
	all := maps.Clone(f)
	maps.Copy(all, more)
	return all
}

func (f files) open(t *testing.T) *Machine {
	root := t.TempDir()
	for name, text := range f {
		path := filepath.Join(root, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatalf("cannot write %s", path)
		}
	}
	return Open(root)
}

var (
	bare      = files{"proc/meminfo": "MemTotal:       16777216 kB\nMemFree: 1 kB\nMemAvailable:   12582912 kB\n"}
	wholePool = Pool{16 * gib, 4 * gib}

	v2 = bare.with(files{
		"proc/self/mountinfo":                  "30 20 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n",
		"proc/self/cgroup":                     "0::/pod/job\n",
		"sys/fs/cgroup/pod/job/memory.max":     "max\n",
		"sys/fs/cgroup/pod/job/memory.high":    "max\n",
		"sys/fs/cgroup/pod/job/memory.current": "1000\n",
		"sys/fs/cgroup/pod/job/memory.stat":    "anon 600\ninactive_file 300\nactive_file 20\nslab_reclaimable 5\n",
		"sys/fs/cgroup/pod/job/cpu.max":        "max 100000\n",
	})

	// Docker with no cgroup namespace, on a host that has both versions.
	v1 = bare.with(files{
		"proc/self/mountinfo": "31 20 0:27 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n" +
			"32 20 0:28 /docker/abc /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n" +
			"33 20 0:29 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n" +
			"34 20 0:30 / /sys/fs/cgroup/unified ro - cgroup2 cgroup2 rw\n",
		"proc/self/cgroup":                            "5:cpuset:/docker/abc\n4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/\n",
		"sys/fs/cgroup/memory/memory.limit_in_bytes":  "9223372036854771712\n",
		"sys/fs/cgroup/memory/memory.usage_in_bytes":  "1000\n",
		"sys/fs/cgroup/memory/memory.stat":            "inactive_file 1\ntotal_inactive_file 300\ntotal_active_file 20\n",
		"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us":  "-1\n",
		"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
	})
)

func TestPools(t *testing.T) {
	for name, test := range map[string]struct {
		files files
		want  []Pool
	}{
		"no /proc":     {files{}, nil},
		"no cgroups":   {bare, []Pool{wholePool}},
		"v1 unlimited": {v1, []Pool{wholePool}},
		"v2 unlimited": {v2, []Pool{wholePool}},
		"v1": {
			v1.with(files{"sys/fs/cgroup/memory/memory.limit_in_bytes": "1073741824\n"}),
			[]Pool{wholePool, {gib, 680}},
		},
		"v2, its own limit and a parent's": {
			v2.with(files{
				"sys/fs/cgroup/pod/job/memory.max":  "2147483648\n",
				"sys/fs/cgroup/pod/job/memory.high": "1073741824\n",
				"sys/fs/cgroup/pod/memory.max":      "3221225472\n",
				"sys/fs/cgroup/pod/memory.current":  "5000\n",
			}),
			[]Pool{wholePool, {gib, 675}, {3 * gib, 5000}},
		},
	} {
		if got := test.files.open(t).Pools(); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestCPUs(t *testing.T) {
	for name, test := range map[string]struct {
		files files
		want  int
	}{
		"v1 unlimited":     {v1, runtime.NumCPU()},
		"v2 unlimited":     {v2, runtime.NumCPU()},
		"v1, half a core":  {v1.with(files{"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "50000\n"}), 1},
		"v2, the parent's": {v2.with(files{"sys/fs/cgroup/pod/cpu.max": "100000 100000\n"}), 1},
		"v2, rounded up":   {v2.with(files{"sys/fs/cgroup/pod/job/cpu.max": "110000 100000\n"}), min(2, runtime.NumCPU())},
	} {
		if got := test.files.open(t).CPUs(); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

func TestResidentAndOvercommit(t *testing.T) {
	m := files{"proc/self/statm": "900 100 30 1 0 50 0\n", "proc/sys/vm/overcommit_memory": "2\n"}.open(t)
	page := uintptr(os.Getpagesize())
	if total, anonymous := m.Resident(); total != 100*page || anonymous != 70*page {
		t.Errorf("got %d and %d", total, anonymous)
	}
	if !m.StrictOvercommit() || bare.open(t).StrictOvercommit() {
		t.Error("only mode 2 is strict")
	}
}

func FuzzAnyFilesGiveUsableFigures(f *testing.F) {
	f.Add(v2["proc/self/cgroup"], v2["proc/self/mountinfo"], bare["proc/meminfo"], "150000 100000")
	f.Add(v1["proc/self/cgroup"], v1["proc/self/mountinfo"], "MemTotal: 18446744073709551615", "-1")
	f.Add("0::/../..", v2["proc/self/mountinfo"], "", "")
	f.Add("0::/", v2["proc/self/mountinfo"], "MemTotal:", "18446744073709551615 2")
	f.Fuzz(func(t *testing.T, cgroup, mountinfo, meminfo, limit string) {
		m := files{
			"proc/self/cgroup": cgroup, "proc/self/mountinfo": mountinfo, "proc/meminfo": meminfo,
			"sys/fs/cgroup/cpu.max": limit, "sys/fs/cgroup/memory.max": limit, "sys/fs/cgroup/memory.stat": meminfo,
		}.open(t)
		if cpus := m.CPUs(); cpus < 1 || cpus > runtime.NumCPU() {
			t.Errorf("%d CPUs", cpus)
		}
		for _, pool := range m.Pools() {
			if pool.Total == 0 {
				t.Errorf("pool %v", pool)
			}
		}
	})
}
