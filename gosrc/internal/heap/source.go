package heap

import (
	"ndheap/gosrc/internal/machine"
	"ndheap/gosrc/internal/vm"
)

// A Source supplies regions and acts on their bytes; the allocator itself never
// touches them. Its methods must be safe for concurrent use.
type Source interface {
	// RegionSize is the usual size of a region. If addresses are scarce, the heap
	// keeps no more than that of empty regions.
	RegionSize() (size uintptr, scarce bool)
	// Map returns a zeroed region.
	Map(size uintptr) (uintptr, error)
	Unmap(address, size uintptr)
	// Remap resizes a region without copying, or fails and changes nothing.
	Remap(address, size, newSize uintptr) (uintptr, error)
	// Discard gives pages back; they then read as zero.
	Discard(address, size uintptr)
	// Advise says whether a range should get huge pages, as a new region does.
	Advise(address, size uintptr, huge bool)
	// Resident counts a range's bytes that take RAM. The range need not be mapped.
	Resident(address, size uintptr) uintptr
	Protect(address, size uintptr, accessible bool) error
	Zero(address, size uintptr, threads int)
	Copy(to, from, size uintptr, threads int)
	Fill(address, size uintptr, value byte)
}

const (
	// Regions cost only addresses, and larger ones merge better.
	roomyRegionSize  = 1 << 30
	scarceRegionSize = 64 << 20
)

type hostSource struct{ hugePages, strictOvercommit bool }

// Host is the source of ordinary RAM.
func Host(m *machine.Machine, hugePages bool) Source {
	return hostSource{hugePages, m.StrictOvercommit()}
}

func (s hostSource) RegionSize() (uintptr, bool) {
	if s.strictOvercommit {
		return scarceRegionSize, true
	}
	limit, limited := vm.AddressLimit()
	return min(roomyRegionSize, vm.AlignUp(limit/32, vm.HugePageSize)), limited
}

func (s hostSource) Map(size uintptr) (uintptr, error) { return vm.Map(size, s.hugePages) }

func (hostSource) Remap(address, size, newSize uintptr) (uintptr, error) {
	return vm.Remap(address, size, newSize)
}

func (s hostSource) Advise(address, size uintptr, huge bool) {
	vm.Advise(address, size, huge && s.hugePages)
}

func (hostSource) Protect(address, size uintptr, accessible bool) error {
	return vm.Protect(address, size, accessible)
}

func (hostSource) Resident(address, size uintptr) uintptr   { return vm.Resident(address, size) }
func (hostSource) Unmap(address, size uintptr)              { vm.Unmap(address, size) }
func (hostSource) Discard(address, size uintptr)            { vm.Discard(address, size) }
func (hostSource) Zero(address, size uintptr, threads int)  { vm.Zero(address, size, threads) }
func (hostSource) Copy(to, from, size uintptr, threads int) { vm.Copy(to, from, size, threads) }
func (hostSource) Fill(address, size uintptr, value byte)   { vm.Fill(address, size, value) }
