package vm

import (
	"bytes"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Pointer converts an address outside Go's own heap.
func Pointer(address uintptr) unsafe.Pointer { return unsafe.Add(nil, address) }

// Bytes views any mapped range.
func Bytes(address, size uintptr) []byte { return unsafe.Slice((*byte)(Pointer(address)), size) }

// New maps a zero T that takes RAM only where it is written and is never freed.
// T must hold no pointers into Go's heap.
func New[T any]() (*T, error) {
	var value *T
	address, err := Map(AlignUp(unsafe.Sizeof(*value), PageSize), false)
	return (*T)(Pointer(address)), err
}

// DiscardValues zeroes the whole pages of a slice from New, and gives their RAM back.
func DiscardValues[T any](values []T) {
	address := uintptr(unsafe.Pointer(unsafe.SliceData(values)))
	start := AlignUp(address, PageSize)
	end := AlignDown(address+uintptr(len(values))*unsafe.Sizeof(values[0]), PageSize)
	if start < end {
		Discard(start, end-start)
	}
}

// resident reports whether all of a range, at most a huge page long, is in RAM.
func resident(address, size uintptr) bool {
	var pages [HugePageSize / PageSize]byte
	_, _, errno := unix.RawSyscall(unix.SYS_MINCORE, address, size, uintptr(unsafe.Pointer(&pages)))
	return errno == 0 && bytes.IndexByte(pages[:size/PageSize], 0) < 0
}
