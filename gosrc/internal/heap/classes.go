package heap

import (
	"math/bits"

	"ndheap/gosrc/internal/vm"
)

const (
	// Alignment is that of every block's address and size: one cache line.
	Alignment = 64
	// MaxListed is the largest block that has a size class, and so a free list.
	MaxListed = 1 << 20
	// Classes counts the size classes, and class 0, which stands for none.
	Classes = 97

	addressBits = 48
	maxBlock    = 1 << (addressBits - 1)

	// From here up, class sizes are whole pages, so each block has its own span.
	smallestUnslabbed = 32 << 10
	maxSlots          = 64
)

// step numbers the sizes 1..16, 18, 20..32, 36, 40..64 and so on: eight to each
// doubling, so at most 12.5% apart. It returns the last one that is not above units.
func step(units uintptr) int {
	shift := max(bits.Len(uint(units))-4, 0)
	return shift*8 + int(units>>shift)
}

// stepUnits is the size that step numbers index.
func stepUnits(index int) uintptr {
	shift := max(index/8-1, 0)
	return uintptr(index-shift*8) << shift
}

// classOf is the smallest class that holds size bytes, or 0 if none does.
func classOf(size uintptr) uint8 {
	if size > MaxListed {
		return 0
	}
	return uint8(step((max(size, 1)-1)/Alignment) + 1)
}

func classSize(class uint8) uintptr { return stepUnits(int(class)) * Alignment }

// blockSize is what a request for size bytes is rounded to.
func blockSize(size uintptr) uintptr {
	if class := classOf(size); class != 0 {
		return classSize(class)
	}
	return vm.AlignUp(min(size, maxBlock), Alignment)
}

// slabSlots is the number of blocks in a slab: they fill whole pages exactly, and
// are few, because one survivor keeps its whole slab resident.
func slabSlots(class uint8) uintptr {
	size, slots := classSize(class), uintptr(1)
	for slots < maxSlots && (slots*size%vm.PageSize != 0 || slots*size < smallestUnslabbed) {
		slots *= 2
	}
	return slots
}
