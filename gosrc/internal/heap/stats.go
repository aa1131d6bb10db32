package heap

type counters struct {
	peakBytes, allocations     uintptr
	refusals, lastRefusedBytes uintptr
}

// Stats count blocks at their rounded sizes. Listed blocks are cached, not live.
type Stats struct {
	LiveBytes        uintptr  `json:"live_bytes"`
	LiveBlocks       uintptr  `json:"live_blocks"`
	PeakBytes        uintptr  `json:"peak_bytes"`
	CachedBytes      uintptr  `json:"cached_bytes"`
	Allocations      uintptr  `json:"allocations"`
	Refusals         uintptr  `json:"refusals"`
	LastRefusedBytes uintptr  `json:"last_refused_bytes"`
	ProcessBytes     uintptr  `json:"process_bytes"`
	Settings         Settings `json:"settings"`
}

// Stats is exact unless the hook uses its lists meanwhile.
func (h *Heap) Stats() Stats {
	resident, _ := h.gauge.Resident()
	h.mutex.Lock()
	defer h.mutex.Unlock()
	blocks := h.outstandingBlocks
	for class := range h.shared.Lists {
		blocks -= min(blocks, uintptr(h.shared.Lists[class].Count.Load()))
	}
	live := h.liveBytes()
	return Stats{
		LiveBytes:        live,
		LiveBlocks:       blocks,
		PeakBytes:        max(live, h.counters.peakBytes, uintptr(h.shared.ListPeak.Load())),
		CachedBytes:      h.pages.cachedBytes + uintptr(h.shared.Listed.Load()),
		Allocations:      h.counters.allocations + uintptr(h.shared.ListHits.Load()),
		Refusals:         h.counters.refusals,
		LastRefusedBytes: h.counters.lastRefusedBytes,
		ProcessBytes:     resident,
		Settings:         h.shared.Settings,
	}
}

func (h *Heap) liveBytes() uintptr {
	return uintptr(h.shared.Outstanding.Load() - h.shared.Listed.Load())
}

// account records that a block changed size; 0 stands for no block.
func (h *Heap) account(oldSize, newSize uintptr) {
	h.shared.Outstanding.Add(uint64(newSize - oldSize))
	h.counters.peakBytes = max(h.counters.peakBytes, h.liveBytes())
}
