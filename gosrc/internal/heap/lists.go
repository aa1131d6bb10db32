package heap

import (
	"math/bits"
	"slices"
)

const (
	listBudget   = 6 << 20
	bytesPerList = 128 << 10
	fewestListed = 8
	mostStranded = 16 << 20

	// Sizes count as changing if more than steadyClasses classes have missed within a window or two.
	steadyClasses   = 4
	missesPerWindow = 32
)

// misses remembers which unslabbed classes have found their lists empty of late, a bit for each.
type misses struct {
	count             int
	current, previous uint64
}

// add records a miss, and reports whether sizes keep changing.
func (m *misses) add(bit uint8) bool {
	if m.count++; m.count%missesPerWindow == 0 {
		m.current, m.previous = 0, m.current
	}
	m.current |= 1 << bit
	return bits.OnesCount64(m.current|m.previous) > steadyClasses
}

func (h *Heap) initLists() {
	for units := range h.shared.ClassOf {
		h.shared.ClassOf[units] = classOf(uintptr(units) * Alignment)
	}
	for class := uint8(1); class < Classes; class++ {
		list := &h.shared.Lists[class]
		list.Size = uint64(classSize(class))
		list.Capacity = uint32(min(max(bytesPerList/list.Size, fewestListed), ListSlots))
	}
}

// AllocateAndRefill is Allocate for a holder of the hook's lock. It also restocks
// the block's list, so that the next requests need not enter Go.
func (h *Heap) AllocateAndRefill(size uintptr, zero bool) (uintptr, error) {
	return h.allocate(size, zero, true)
}

// FreeAndSpill is Free for a holder of the hook's lock. It makes room in the
// lists, so that the next frees need not enter Go.
func (h *Heap) FreeAndSpill(address uintptr) error { return h.free(address, true) }

// FlushLists takes back every listed block. The caller holds the hook's lock.
func (h *Heap) FlushLists() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.spillFrom(1)
	h.afterFree()
}

// refill lists slots of slabs that exist already, so it never grows the heap.
func (h *Heap) refill(class uint8) {
	list := &h.shared.Lists[class]
	room := (h.shared.ListBudget.Load() - min(h.shared.ListBudget.Load(), h.shared.Listed.Load())) / list.Size
	blocks := h.shared.Blocks[class][list.Count.Load():list.Capacity]
	count := uint64(h.takeSlots(class, blocks[:min(uint64(len(blocks)), room)]))
	// The hook pops from the end, and ascending addresses prefetch better.
	slices.Reverse(blocks[:count])
	list.Count.Add(uint32(count))
	h.shared.Outstanding.Add(count * list.Size)
	h.shared.Listed.Add(count * list.Size)
}

// pool precedes an unslabbed request that its list could not serve. When sizes keep
// changing, a block or two in every list outgrow the CPU's cache; merged, they serve
// every size from the same warm lines.
func (h *Heap) pool(missed uint8) {
	if first := classOf(smallestUnslabbed); h.misses.add(missed - first) {
		h.spillFrom(first)
		h.afterFree()
	}
}

// makeRoom follows a free. It halves the list of class if that is full, or all lists if they
// are over budget. A listed block keeps its whole slab, so all go while a shrinking
// heap leaves its slabs mostly empty.
func (h *Heap) makeRoom(class uint8) {
	list := &h.shared.Lists[class]
	live := h.liveBytes()
	h.liveSinceSpill = max(h.liveSinceSpill, live)
	switch {
	case live <= h.liveSinceSpill/8*7 && h.pages.usedBytes > live+live/4+mostStranded:
		h.spillFrom(1)
		h.liveSinceSpill = live
	case class == 0:
	case h.shared.Listed.Load()+list.Size > listBudget:
		for class := range uint8(Classes) {
			h.spill(class, (h.shared.Lists[class].Count.Load()+1)/2)
		}
	case list.Count.Load() == list.Capacity:
		h.spill(class, list.Capacity/2)
	}
	h.afterFree()
}

// spillFrom empties the lists from class first up.
func (h *Heap) spillFrom(first uint8) {
	for class := first; class < Classes; class++ {
		if h.shared.Lists[class].Count.Load() != 0 {
			h.spill(class, ListSlots)
		}
	}
}

// spill takes back up to count of a list's oldest blocks.
func (h *Heap) spill(class uint8, count uint32) {
	list := &h.shared.Lists[class]
	blocks := h.shared.Blocks[class][:list.Count.Load()]
	if count = min(count, uint32(len(blocks))); count == 0 {
		return
	}
	for rest := blocks[:count]; len(rest) > 0; {
		rest = rest[h.giveBack(h.pages.records.byID[h.table.get(rest[0]).Span], rest, cached):]
	}
	list.Count.Store(uint32(copy(blocks, blocks[count:])))
	h.shared.Listed.Add(-uint64(count) * list.Size)
	h.shared.Outstanding.Add(-uint64(count) * list.Size)
}
