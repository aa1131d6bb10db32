package heap

import (
	"iter"
	"math/bits"

	"ndheap/gosrc/internal/vm"
)

const (
	binCount = 320 // step(maxBlock / vm.PageSize) is 264
	// A request's own bin also holds spans that are too small; look at no more than this.
	binSearchDepth = 16
)

// bins sorts free spans by size, for a good fit in constant time. Within a bin
// the most recently freed comes first, as it is likeliest to be in the CPU's cache.
type bins struct {
	lists    [binCount]spanList
	occupied [binCount / 64]uint64
}

func binOf(size uintptr) int { return step(size / vm.PageSize) }

func (b *bins) add(s *span) {
	bin := binOf(s.size)
	b.lists[bin].push(bySize, s)
	b.occupied[bin/64] |= 1 << (bin % 64)
}

func (b *bins) remove(s *span) {
	bin := binOf(s.size)
	if b.lists[bin].remove(bySize, s); b.lists[bin].first == nil {
		b.occupied[bin/64] &^= 1 << (bin % 64)
	}
}

// fit finds a span of at least size bytes from the lowest bin that has one.
func (b *bins) fit(size uintptr) *span {
	bin := binOf(size)
	s := b.lists[bin].first
	for depth := 0; s != nil && depth < binSearchDepth; depth++ {
		if s.size >= size {
			return s
		}
		s = s.links[bySize].next
	}
	for bin++; bin < binCount; bin = (bin/64 + 1) * 64 {
		if above := b.occupied[bin/64] >> (bin % 64); above != 0 {
			return b.lists[bin+bits.TrailingZeros64(above)].first
		}
	}
	return nil
}

// largest yields up to count spans, from the highest bin down.
func (b *bins) largest(count int) iter.Seq[*span] {
	return func(yield func(*span) bool) {
		for word := len(b.occupied) - 1; word >= 0; word-- {
			for rest := b.occupied[word]; rest != 0; {
				bit := bits.Len64(rest) - 1
				rest &^= 1 << bit
				for s := b.lists[word*64+bit].first; s != nil; s = s.links[bySize].next {
					if count--; count < 0 || !yield(s) {
						return
					}
				}
			}
		}
	}
}
