package heap

import "ndheap/gosrc/internal/vm"

const (
	// From this size up NumPy asks for huge pages itself, except at a block's start.
	alwaysHuge = 4 << 20
	// Each trial in a row that passes doubles the credit.
	leastCredit = 64 << 20
	mostCredit  = 256 << 20
	trialSize   = 4 << 20
)

// speculation rations the huge pages that NumPy would not have asked for. They make
// new memory several times faster, but one written byte makes 2 MiB resident. So they are
// given on credit. When that runs out, a few blocks get small pages as a trial, and
// there is more credit only if the program fills those.
type speculation struct {
	credit, grant int
	lastPage      uintptr // the last huge page that was charged
	trial         []extent
	trialBytes    uintptr
}

// choosePageSize comes before anything touches a span that has made the heap grow.
func (h *Heap) choosePageSize(s *span) {
	g := &h.speculation
	if g.trialBytes >= trialSize {
		g.judgeTrial(h.source)
	}
	start, atRisk := vm.AlignDown(s.address, vm.HugePageSize), extent{s.address, s.size}
	if s.size >= alwaysHuge {
		atRisk.size = start + vm.HugePageSize - s.address
	}
	end := vm.AlignUp(atRisk.address+atRisk.size, vm.HugePageSize)
	if g.credit > 0 {
		if start == g.lastPage {
			start += vm.HugePageSize
		}
		g.credit, g.lastPage = g.credit-int(end-start), end-vm.HugePageSize
	} else {
		h.pages.advise(s.region, start, end, false)
		g.trial, g.trialBytes = append(g.trial, atRisk), g.trialBytes+atRisk.size
		start = end
	}
	h.pages.advise(s.region, start, vm.AlignUp(s.end(), vm.HugePageSize), true)
}

func (g *speculation) judgeTrial(source Source) {
	var resident uintptr
	for _, e := range g.trial {
		resident += source.Resident(e.address, e.size)
	}
	if resident >= g.trialBytes/4*3 {
		g.grant = min(max(2*g.grant, leastCredit), mostCredit)
	} else {
		g.grant = 0
	}
	g.credit, g.trial, g.trialBytes = g.grant, g.trial[:0], 0
}

// advise sets the page size between start and end, within a region.
func (p *pages) advise(r *region, start, end uintptr, huge bool) {
	start, end = max(start, r.address), min(end, r.address+r.size)
	if start < end && (r.hasSmallPages || !huge) {
		r.hasSmallPages = true
		p.source.Advise(start, end-start, huge)
	}
}
