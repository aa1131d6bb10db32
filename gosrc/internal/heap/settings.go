package heap

import (
	"math"
	"time"
)

// NoLimit is the LimitBytes of a heap without one.
const NoLimit = math.MaxInt64

const century = 100 * 365 * 24 * time.Hour

// Settings hold no pointers, so a forked child reads them where its parent left them.
type Settings struct {
	LimitBytes   uint64  `json:"limit_bytes"`   // the most live bytes
	LimitPercent float64 `json:"limit_percent"` // how full the machine or container may get; 0 for no limit
	KeepSeconds  float64 `json:"keep_seconds"`  // how long unused memory stays cached; negative for ever
	Threads      uint32  `json:"threads"`       // setting 0 restores the CPU quota
	Debug        bool    `json:"debug"`
	Verbose      bool    `json:"verbose"`
}

func defaultSettings(gauge Gauge) Settings {
	return Settings{LimitBytes: NoLimit, KeepSeconds: 5, Threads: uint32(gauge.CPUs())}
}

func (s *Settings) keep() time.Duration {
	if s.KeepSeconds < 0 || s.KeepSeconds > century.Seconds() {
		return century
	}
	return time.Duration(s.KeepSeconds * float64(time.Second))
}

// Configure lets change edit the settings under the heap's lock, and returns the result.
func (h *Heap) Configure(change func(*Settings)) Settings {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	before := h.shared.Settings
	if change(&h.shared.Settings); h.shared.Settings.Threads == 0 {
		h.shared.Settings.Threads = uint32(h.gauge.CPUs())
	}
	if h.shared.Settings != before {
		h.publishSettings()
		h.pressure = pressure{}
		h.boundCache()
		h.afterFree()
		h.decay.interrupt()
	}
	return h.shared.Settings
}

// publishSettings closes the lists in debug mode, where every block must come through Go.
func (h *Heap) publishSettings() {
	limit, budget := h.shared.Settings.LimitBytes, uint64(listBudget)
	if h.shared.Settings.Debug {
		limit, budget = 0, 0
	}
	h.shared.ListLimit.Store(limit)
	h.shared.ListBudget.Store(budget)
}
