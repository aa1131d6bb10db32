package heap

import (
	"flag"
	"testing"
)

// Every run tries the same sequences, unless -rapid.seed names others.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}
