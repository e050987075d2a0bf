package op

import (
	"math"
	"reflect"
	"testing"
)

func isPlain(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return isPlain(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !isPlain(field.Type) {
				return false
			}
		}
		return true
	}
	return t.Kind() <= reflect.Complex128
}

// Go's collector would not see a pointer that lay in Args.
func TestArgumentTypesFitAndHoldNoPointers(t *testing.T) {
	checked := 0
	for method := range reflect.TypeFor[*Args]().Methods() {
		if method.Type.NumOut() != 1 || method.Type.Out(0).Kind() != reflect.Pointer {
			continue
		}
		if arguments := method.Type.Out(0).Elem(); !isPlain(arguments) || arguments.Size() > maxArgsBytes {
			t.Errorf("%v must hold only numbers and bools, in at most %d bytes", arguments, maxArgsBytes)
		}
		checked++
	}
	if checked == 0 {
		t.Error("no argument type was found")
	}
}

func TestArgsCompareByTypeAndBits(t *testing.T) {
	nan := Scalar(math.NaN())
	var set Args
	if set.SetScalar(math.NaN()); set != nan || set.Hash() != nan.Hash() {
		t.Error("the same bits differ")
	}
	if Scalar(0) == Scalar(math.Copysign(0, -1)) || Scalar(0) == Along(0) || Along(0) == (Args{}) {
		t.Error("different arguments are equal")
	}
}

func TestReadingAnotherTypePanics(t *testing.T) {
	args := Pack(ClampArgs{Low: 1, High: 2})
	if got := args.String(); got != "{Low:1 High:2}" {
		t.Errorf("the arguments are %s", got)
	}
	defer func() {
		if recover() == nil {
			t.Error("the bounds of Clamp were read as those of Arange")
		}
	}()
	args.Arange()
}
