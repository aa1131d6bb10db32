package heap

import (
	"slices"

	"ndheap/gosrc/internal/vm"
)

const (
	// From this size up NumPy asks for huge pages itself, except at a block's start.
	alwaysHuge = 4 << 20
	// Each trial in a row that passes doubles the credit.
	leastCredit = 64 << 20
	mostCredit  = 256 << 20
	trialSize   = 4 << 20
	// A block with two page sizes takes two of the process's 65,530 mappings. After this many
	// with no trial passed, blocks below neverSmall get small pages throughout.
	mostSplit  = 8192
	neverSmall = 64 << 20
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
	split         int // blocks given two page sizes since a trial last passed
}

// atRisk is the part of a span whose huge pages are rationed.
func (g *speculation) atRisk(s *span) extent {
	if s.size < alwaysHuge || g.split >= mostSplit && s.size < neverSmall {
		return extent{s.address, s.size}
	}
	return extent{s.address, vm.AlignUp(s.address+1, vm.HugePageSize) - s.address}
}

// reviewPageSize follows the reuse of cached memory. That may be the body of a large block
// that nobody wrote, so the kernel is asked about each huge page once.
func (h *Heap) reviewPageSize(s *span) {
	atRisk := h.speculation.atRisk(s)
	probed := s.region.probedFlags(atRisk.address, atRisk.address+atRisk.size)
	if !slices.Contains(probed, false) {
		return
	}
	for page := range probed {
		probed[page] = true
	}
	if h.source.Resident(atRisk.address, atRisk.size) < atRisk.size {
		h.choosePageSize(s)
	}
}

// probedFlags is the part of r.probed for the huge pages that a range touches.
func (r *region) probedFlags(start, end uintptr) []bool {
	if r.probed == nil {
		r.probed = make([]bool, r.size/vm.HugePageSize+2)
	}
	base := vm.AlignDown(r.address, vm.HugePageSize)
	return r.probed[(start-base)/vm.HugePageSize : vm.AlignUp(end-base, vm.HugePageSize)/vm.HugePageSize]
}

// choosePageSize comes before anything touches a span that may not be resident.
func (h *Heap) choosePageSize(s *span) {
	g := &h.speculation
	if g.trialBytes >= trialSize {
		g.judgeTrial(h.source)
	}
	atRisk := g.atRisk(s)
	start, end := vm.AlignDown(s.address, vm.HugePageSize), vm.AlignUp(atRisk.address+atRisk.size, vm.HugePageSize)
	if atRisk.size < s.size {
		clear(s.region.probedFlags(end, s.end()))
		if g.credit <= 0 {
			g.split++
		}
	}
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
		g.grant, g.split = min(max(2*g.grant, leastCredit), mostCredit), 0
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
