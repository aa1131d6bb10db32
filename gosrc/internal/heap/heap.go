// Package heap is the allocator: it cuts a source's regions into blocks, keeps
// freed memory for reuse, and accounts for all of it.
//
// Every record lives outside the blocks, so an overrun cannot corrupt the heap.
// Any goroutine may call any method, except those that say that the caller holds
// the hook's lock. The heap never takes that lock, and clears or copies a block
// without holding its own.
package heap

import (
	"errors"
	"fmt"
	"sync"

	"ndheap/gosrc/internal/machine"
	"ndheap/gosrc/internal/vm"
)

var (
	// ErrLimit means that the configured limit refused a request.
	ErrLimit = errors.New("over the limit")
	// ErrUnknownBlock means that no live block starts at an address.
	ErrUnknownBlock = errors.New("not a live block of this heap")
)

// Above this, zeros come from untouched pages even if cached ones are at hand:
// clearing would be neither instant nor free of RAM.
const largestCleared = 64 << 20

// A Gauge reads the machine around the heap; *machine.Machine is one.
type Gauge interface {
	CPUs() int
	Pools() []machine.Pool
	Resident() (total, anonymous uintptr)
}

// A Heap allocates blocks from one Source.
type Heap struct {
	mutex  sync.Mutex
	source Source
	gauge  Gauge
	shared *Shared
	table  table
	pages  pages
	slabs  [Classes]spanList // those with a free slot
	events events

	outstandingBlocks uintptr
	guards            int
	counters          counters
	pressure          pressure
	decay             decay
}

// New makes an empty heap, with the settings that a parent process left in shared
// or else the defaults. No other heap may use shared.
func New(source Source, gauge Gauge, shared *Shared) *Heap {
	if shared.Settings == (Settings{}) {
		shared.Settings = defaultSettings(gauge)
	}
	h := &Heap{source: source, gauge: gauge, shared: shared}
	h.table.shared, h.events.shared = shared, shared
	h.pages = pages{source: source, table: &h.table, events: &h.events, regions: map[*region]struct{}{}}
	h.decay.wake = make(chan struct{}, 1)
	h.initLists()
	h.publishSettings()
	return h
}

// Allocate returns the address of a block of at least size bytes. The error is
// ErrLimit or the source's.
func (h *Heap) Allocate(size uintptr, zero bool) (uintptr, error) {
	return h.allocate(size, zero, false)
}

// Free takes a block back.
func (h *Heap) Free(address uintptr) error { return h.free(address, false) }

func (h *Heap) allocate(size uintptr, zero, refill bool) (uintptr, error) {
	var buffer [4]extent
	r := request{size: size, zero: zero}
	b, stale, err := h.admitAndCarve(r, refill, buffer[:0])
	if err != nil {
		return 0, err
	}
	if zero {
		for _, part := range stale {
			h.source.Zero(part.address, part.size, b.threads)
		}
	} else if b.debug {
		h.poison(b.address, b.size, freshPoison)
	}
	return b.address, nil
}

type request struct {
	size  uintptr
	slack uintptr // room after a large block, for it to grow into
	zero  bool
}

// A carving is a new block, with the settings for the work left to do on it outside the lock.
type carving struct {
	extent
	threads int
	debug   bool
}

func (h *Heap) admitAndCarve(r request, refill bool, stale []extent) (carving, []extent, error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if err := h.checkSizeLimit(0, h.roundUp(r.size)); err != nil {
		return carving{}, nil, h.noteRefusal(r.size, err)
	}
	b, err := h.carve(r, &stale)
	if err != nil {
		return carving{}, nil, h.noteRefusal(r.size, err)
	}
	h.counters.allocations++
	h.account(0, b.size)
	if class := classOf(r.size); refill && isSlabbed(class) {
		h.refill(class)
	}
	return b, stale, nil
}

// roundUp is the size of the block that a request gets.
func (h *Heap) roundUp(size uintptr) uintptr {
	if h.shared.Settings.Debug {
		return vm.AlignUp(min(max(size, 1), maxBlock), Alignment)
	}
	return blockSize(size)
}

// carve makes a block, and appends to stale the parts that may not be zero.
func (h *Heap) carve(r request, stale *[]extent) (carving, error) {
	settings := &h.shared.Settings
	b := carving{extent{size: h.roundUp(r.size)}, int(settings.Threads), settings.Debug}
	class := classOf(r.size)
	if b.debug {
		class = 0
	}
	if isSlabbed(class) {
		if h.slabs[class].first == nil {
			if err := h.addSlab(class); err != nil {
				return b, err
			}
		}
		b.address = h.takeSlot(class)
		*stale = append(*stale, b.extent)
		return b, nil
	}
	preference, size := preferCached, b.size
	if r.zero && b.size > largestCleared {
		preference = onlyClean
	}
	if b.debug {
		size += vm.PageSize
	} else if class == 0 {
		size += r.slack
	}
	s, err := h.newSpan(vm.AlignUp(size, vm.PageSize), preference, stale)
	if err != nil {
		return b, err
	}
	s.class, s.block = class, s.address
	if b.debug {
		h.guard(s, b.size)
	}
	h.table.publish(s, b.size)
	h.outstandingBlocks++
	b.address = s.block
	return b, nil
}

type preference bool

const (
	preferCached preference = false
	onlyClean    preference = true
)

// newSpan puts size bytes in use: cached ones if it can, then untouched ones, then a new region.
func (h *Heap) newSpan(size uintptr, preference preference, stale *[]extent) (*span, error) {
	if err := h.table.prepare(); err != nil {
		return nil, err
	}
	if preference == preferCached {
		if s := h.pages.free[cached].fit(size); s != nil {
			h.pages.take(s, size, stale)
			return s, nil
		}
	}
	if err := h.admitGrowth(size); err != nil {
		return nil, err
	}
	var s *span
	if preference == preferCached {
		s = h.pages.place(size)
	} else {
		s = h.pages.free[clean].fit(size)
	}
	if s == nil {
		var err error
		if s, err = h.mapRegion(size); err != nil {
			return nil, err
		}
	}
	h.pages.take(s, size, stale)
	h.boundCache()
	return s, nil
}

// mapRegion gives the cache back and tries again if the system refuses.
func (h *Heap) mapRegion(size uintptr) (*span, error) {
	s, err := h.pages.mapRegion(size)
	if err == nil || h.purgeAll() == 0 {
		return s, err
	}
	if s = h.pages.free[clean].fit(size); s != nil {
		return s, nil
	}
	return h.pages.mapRegion(size)
}

func (h *Heap) free(address uintptr, spill bool) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	s, size, err := h.lookUp(address)
	if err != nil {
		return err
	}
	if spill && s.class != 0 {
		h.makeRoom(s.class)
	}
	h.account(size, 0)
	h.retire(s, address, size, cached)
	return nil
}

// lookUp finds the span and size of the block that starts at address.
func (h *Heap) lookUp(address uintptr) (*span, uintptr, error) {
	if entry := h.table.get(address); entry.Size != 0 && entry.Generation == h.shared.Generation {
		s := h.pages.records.byID[entry.Span]
		if s.block == address || isSlabbed(s.class) && s.slotBit(address)&^s.freeSlots != 0 {
			return s, uintptr(entry.Size), nil
		}
	}
	return nil, 0, fmt.Errorf("address %#x is %w", address, ErrUnknownBlock)
}

// retire frees a block that has left the accounts.
func (h *Heap) retire(s *span, address, size uintptr, state spanState) {
	if h.shared.Settings.Debug && state == cached {
		h.poison(address, size, freedPoison)
	}
	h.giveBack(s, address, state)
	h.afterFree()
}

func (h *Heap) giveBack(s *span, address uintptr, state spanState) {
	h.outstandingBlocks--
	if isSlabbed(s.class) && !h.returnSlot(s, address) {
		return
	}
	h.table.withdraw(s)
	if s.guarded && !h.unguard(s) {
		return
	}
	h.pages.release(s, state)
}
