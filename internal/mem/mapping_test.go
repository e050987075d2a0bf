package mem

import (
	"errors"
	"testing"
)

func TestCopiesShareOnlyTheDefaultLimit(t *testing.T) {
	const size = 1 << 20
	defer SetLimit(0)
	limit.Store(Process.Live() + size + Align) // as if the machine were this small
	m, err := NewCopy(nil, size)
	if err != nil {
		t.Fatal(err)
	}
	defer m.Release()
	if _, err := NewCopy(nil, size); !errors.Is(err, ErrOutOfMemory) {
		t.Errorf("a second copy gives %v", err)
	}
	if err := Process.Charge(size); !errors.Is(err, ErrOutOfMemory) {
		t.Errorf("an allocation beside the copy gives %v", err)
	}
	SetLimit(Limit())
	if err := Process.Charge(size); err != nil {
		t.Fatalf("under a chosen limit it gives %v", err)
	}
	Process.Uncharge(size)
}
