package vm

import "ndheap/gosrc/internal/parallel"

const (
	// Below this, asking the kernel what is resident costs as much as writing.
	smallestProbed = 128 << 10
	// A block that fits in the caller's CPU cache is faster to use if the caller wrote it.
	largestUnshared = 32 << 20
	bytesPerThread  = 8 << 20
)

// Zero makes a range read as zero without making any of it resident: pages in
// RAM are cleared, and the rest, untouched or swapped out, are discarded.
// Ranges under 128 KiB are always written, and need not be aligned.
func Zero(address, size uintptr, threads int) {
	if size < smallestProbed {
		clear(Bytes(address, size))
		return
	}
	eachHugePage(address, size, threads, func(start, length uintptr) {
		if Resident(start, length) == length {
			clear(Bytes(start, length))
		} else {
			Discard(start, length)
		}
	})
}

// Copy copies between ranges that do not overlap and need not be aligned.
func Copy(to, from, size uintptr, threads int) {
	eachHugePage(to, size, threads, func(start, length uintptr) {
		copy(Bytes(start, length), Bytes(from+(start-to), length))
	})
}

// Fill sets every byte of a range, which need not be aligned.
func Fill(address, size uintptr, value byte) {
	memory := Bytes(address, size)
	for done := copy(memory, []byte{value}); done < len(memory); done *= 2 {
		copy(memory[done:], memory[:done])
	}
}

// eachHugePage cuts at huge-page boundaries, so two threads never fault the same page.
func eachHugePage(address, size uintptr, threads int, work func(start, length uintptr)) {
	if size <= largestUnshared {
		threads = 1
	}
	first, end := AlignDown(address, HugePageSize), address+size
	count := (AlignUp(end, HugePageSize) - first) / HugePageSize
	parallel.For(int(count), min(threads, int(size/bytesPerThread)), func(index int) {
		page := first + uintptr(index)*HugePageSize
		start := max(page, address)
		work(start, min(page+HugePageSize, end)-start)
	})
}
