package heap

import "math/bits"

func allSlots(class uint8) uint64 { return 1<<slabSlots(class) - 1 }

// addSlab cuts a new span into blocks of one class.
func (h *Heap) addSlab(class uint8) error {
	s, _, err := h.newSpan(slabSlots(class)*classSize(class), preferCached)
	if err != nil {
		return err
	}
	s.class, s.freeSlots = class, allSlots(class)
	h.table.publish(s, classSize(class))
	h.slabs[class].push(bySize, s)
	return nil
}

// takeSlot needs a slab of that class with room.
func (h *Heap) takeSlot(class uint8) uintptr {
	s := h.slabs[class].first
	slot := uintptr(bits.TrailingZeros64(s.freeSlots))
	if s.freeSlots &^= 1 << slot; s.freeSlots == 0 {
		h.slabs[class].remove(bySize, s)
	}
	h.outstandingBlocks++
	return s.address + slot*classSize(class)
}

// slotBit is the bit of the block that starts at address, or 0 if none does.
func (s *span) slotBit(address uintptr) uint64 {
	offset, size := uint32(address-s.address), uint32(classSize(s.class))
	if offset%size != 0 {
		return 0
	}
	return 1 << (offset / size)
}

// returnSlot reports whether the slab is now empty, and so in no list.
func (h *Heap) returnSlot(s *span, address uintptr) bool {
	if s.freeSlots == 0 {
		h.slabs[s.class].push(bySize, s)
	}
	s.freeSlots |= s.slotBit(address)
	if uintptr(bits.OnesCount64(s.freeSlots))*classSize(s.class) < s.size {
		return false
	}
	h.slabs[s.class].remove(bySize, s)
	return true
}
