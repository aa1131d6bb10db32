package heap

import "slices"

const (
	listBudget   = 4 << 20
	bytesPerList = 128 << 10
	fewestListed = 8
)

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
	for class := range h.shared.Lists {
		h.spill(&h.shared.Lists[class], ListSlots)
	}
	h.afterFree()
}

// refill lists slots of slabs that exist already, so it never grows the heap.
func (h *Heap) refill(class uint8) {
	list := &h.shared.Lists[class]
	room := (h.shared.ListBudget.Load() - min(h.shared.ListBudget.Load(), h.shared.Listed.Load())) / list.Size
	first := list.Count.Load()
	count := first
	for ; count < list.Capacity && room > 0 && h.slabs[class].first != nil; room-- {
		list.Blocks[count] = h.takeSlot(class)
		count++
	}
	// The hook pops from the end, and ascending addresses prefetch better.
	slices.Reverse(list.Blocks[first:count])
	list.Count.Store(count)
	h.shared.Outstanding.Add(uint64(count-first) * list.Size)
	h.shared.Listed.Add(uint64(count-first) * list.Size)
}

// makeRoom halves the list of class if it is full, or all lists if they are over budget.
func (h *Heap) makeRoom(class uint8) {
	list := &h.shared.Lists[class]
	if h.shared.Listed.Load()+list.Size > listBudget {
		for class := range h.shared.Lists {
			list := &h.shared.Lists[class]
			h.spill(list, (list.Count.Load()+1)/2)
		}
	} else if list.Count.Load() == list.Capacity {
		h.spill(list, list.Capacity/2)
	}
}

// spill takes back up to count of a list's oldest blocks.
func (h *Heap) spill(list *List, count uint32) {
	blocks := list.Blocks[:list.Count.Load()]
	if count = min(count, uint32(len(blocks))); count == 0 {
		return
	}
	for _, address := range blocks[:count] {
		h.giveBack(h.pages.records.byID[h.table.get(address).Span], address, cached)
	}
	list.Count.Store(uint32(copy(blocks, blocks[count:])))
	h.shared.Listed.Add(-uint64(count) * list.Size)
	h.shared.Outstanding.Add(-uint64(count) * list.Size)
}
