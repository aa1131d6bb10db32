package vm

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"runtime/debug"
	"testing"

	"golang.org/x/sys/unix"
)

const mib = 1 << 20

func mapped(t *testing.T, size uintptr) uintptr {
	t.Helper()
	address, err := Map(size, false)
	if err != nil || address%HugePageSize != 0 {
		t.Fatalf("mapped %#x: %v", address, err)
	}
	t.Cleanup(func() { Unmap(address, size) })
	return address
}

func count(address, size uintptr, value byte) uintptr {
	return uintptr(bytes.Count(Bytes(address, size), []byte{value}))
}

func TestMapRefusesMoreThanTheAddressSpace(t *testing.T) {
	if _, err := Map(1<<60, true); !errors.Is(err, unix.ENOMEM) {
		t.Errorf("got %v", err)
	}
}

func TestZeroClearsExactlyItsRange(t *testing.T) {
	const whole = 48 * mib
	region := mapped(t, whole)
	for _, size := range []uintptr{0, 1, 4097, smallestProbed, 3 * mib, 41 * mib} {
		Fill(region, whole, 7)
		Discard(region+2*mib, PageSize) // so that one huge page is partly resident
		Fill(region+2*mib+PageSize, 1, 7)
		before := count(region+PageSize+size, whole-PageSize-size, 7)
		Zero(region+PageSize, size, 4)
		if count(region+PageSize, size, 0) != size || count(region, whole, 7) != PageSize+before {
			t.Errorf("zeroing %d bytes", size)
		}
	}
}

func TestZeroLeavesUntouchedPagesOutOfRAM(t *testing.T) {
	region := mapped(t, 4*mib)
	Fill(region, 2*mib, 7)
	Zero(region, 4*mib, 1)
	if Resident(region, 4*mib) != 2*mib {
		t.Error("written pages should stay, and the rest not arrive")
	}
}

func TestCopyMatchesOnAnyNumberOfThreads(t *testing.T) {
	const whole = 48 * mib
	from, to := mapped(t, whole), mapped(t, whole)
	_, _ = rand.NewChaCha8([32]byte{}).Read(Bytes(from, whole))
	for _, size := range []uintptr{0, 33, 2*mib + 1, 40*mib + 5} {
		Discard(to, whole)
		Copy(to+64, from+3, size, 4)
		if !bytes.Equal(Bytes(to+64, size), Bytes(from+3, size)) || count(to+64+size, mib, 0)+count(to, 64, 0) != mib+64 {
			t.Errorf("copying %d bytes", size)
		}
	}
}

func TestDiscardZeroesLockedPages(t *testing.T) {
	region := mapped(t, PageSize)
	Fill(region, PageSize, 7)
	if err := unix.Mlock(Bytes(region, PageSize)); err != nil {
		t.Skip(err)
	}
	if Discard(region, PageSize); count(region, PageSize, 0) != PageSize {
		t.Error("the page kept its contents")
	}
}

func TestProtectMakesAccessFault(t *testing.T) {
	region := mapped(t, PageSize)
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	faults := func() (faulted bool) {
		defer func() { faulted = recover() != nil }()
		Bytes(region, 1)[0] = 1
		return false
	}
	for _, accessible := range []bool{false, true} {
		if err := Protect(region, PageSize, accessible); err != nil || faults() == accessible {
			t.Errorf("accessible = %v: %v", accessible, err)
		}
	}
}
