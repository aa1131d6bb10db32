package heap

import (
	"sync/atomic"

	"ndheap/gosrc/internal/vm"
)

const (
	leafBytes = 1 << 30 // the addresses that one leaf describes
	leafPages = leafBytes / vm.PageSize
)

// An Entry describes the blocks that start in one page. It is zero if none does.
type Entry struct {
	Size       uint64
	Span       uint32
	Generation uint16
	Class      uint8
}

// A Leaf is mapped memory, so a forked child can read it without this runtime.
type Leaf [leafPages]Entry

// table is the side table: the address map that the hook reads.
type table struct {
	shared *Shared
	spare  []*Leaf
}

// prepare makes sure that the next span, which may straddle two leaves, can be set.
func (t *table) prepare() error {
	for len(t.spare) < 2 {
		leaf, err := vm.New[Leaf]()
		if err != nil {
			return err
		}
		t.spare = append(t.spare, leaf)
	}
	return nil
}

func (t *table) leaf(address uintptr) *atomic.Pointer[Leaf] {
	return &t.shared.Leaves[address/leafBytes]
}

func (t *table) get(address uintptr) Entry {
	if address>>addressBits == 0 {
		if leaf := t.leaf(address).Load(); leaf != nil {
			return leaf[address/vm.PageSize%leafPages]
		}
	}
	return Entry{}
}

func (t *table) set(address uintptr, entry Entry) {
	slot := t.leaf(address)
	if slot.Load() == nil {
		slot.Store(t.spare[len(t.spare)-1])
		t.spare = t.spare[:len(t.spare)-1]
	}
	slot.Load()[address/vm.PageSize%leafPages] = entry
}

// publish records blocks of size bytes in a span: on every page of a slab, else where the block starts.
func (t *table) publish(s *span, size uintptr) {
	t.write(s, Entry{Size: uint64(size), Span: s.id, Generation: t.shared.Generation, Class: s.class})
}

func (t *table) withdraw(s *span) { t.write(s, Entry{}) }

func (t *table) write(s *span, entry Entry) {
	if !isSlabbed(s.class) {
		t.set(s.block, entry)
		return
	}
	for page := s.address; page < s.end(); page += vm.PageSize {
		t.set(page, entry)
	}
}

// shed gives back the RAM under the entries of a region that is about to be unmapped.
func (t *table) shed(address, size uintptr) {
	for end := address + size; address < end; {
		next := min(end, vm.AlignUp(address+1, leafBytes))
		if leaf := t.leaf(address).Load(); leaf != nil {
			first := address / vm.PageSize % leafPages
			vm.DiscardValues(leaf[first : first+(next-address)/vm.PageSize])
		}
		address = next
	}
}
