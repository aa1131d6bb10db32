package heap

import (
	"slices"
	"testing"

	"ndheap/gosrc/internal/vm"
)

// hasHugePages replays the advice that the source was given.
func (f *fixture) hasHugePages(address uintptr) bool {
	for _, a := range slices.Backward(f.source.advice) {
		if address-a.address < a.size {
			return a.huge
		}
	}
	return true
}

// hugeShare makes 400 MiB of blocks, writes the start of each, and reports how many starts are in huge pages.
// If reused, they are cut from a freed block that nobody wrote.
func hugeShare(t *testing.T, size, written uintptr, reused bool) float64 {
	f := newFixture(t, gib)
	if reused {
		f.release(f.untouched(500 * mib))
	}
	var blocks []uintptr
	huge := 0
	for range 400 * mib / size {
		address := f.untouched(size)
		vm.Fill(address, written, 1)
		if blocks = append(blocks, address); f.hasHugePages(address) {
			huge++
		}
		if size >= alwaysHuge && !f.hasHugePages(address+vm.HugePageSize) {
			t.Fatalf("the body of a block of %d bytes has small pages", size)
		}
	}
	f.release(blocks...)
	return float64(huge) / float64(len(blocks))
}

func TestOnlyBlocksThatGetFilledKeepGettingHugePages(t *testing.T) {
	sizesByReuse := map[bool][]uintptr{false: {64 * kib, mib, 3 * mib, 4 * mib}, true: {mib, 3 * mib, 4 * mib}}
	for reused, sizes := range sizesByReuse {
		for _, size := range sizes {
			if sparse, dense := hugeShare(t, size, 1, reused), hugeShare(t, size, size, reused); sparse > 0.35 || dense < 0.9 {
				t.Errorf("blocks of %d bytes, reused %t: %.2f of the sparse and %.2f of the dense ones", size, reused, sparse, dense)
			}
		}
	}
}

func TestAPartlyDiscardedHugePageIsKeptFromRefilling(t *testing.T) {
	f := newFixture(t, gib)
	before, freed, after := f.written(mib), f.written(6*mib), f.written(mib)
	f.release(freed)
	f.Trim()
	huge := func() [3]bool {
		return [3]bool{f.hasHugePages(freed), f.hasHugePages(freed + 3*mib), f.hasHugePages(after - 1)}
	}
	expect(t, "once discarded", huge(), [3]bool{false, true, false})
	expect(t, "reused", f.written(6*mib), freed)
	expect(t, "once reused", huge(), [3]bool{true, true, true})
	f.release(before, freed, after)
}
