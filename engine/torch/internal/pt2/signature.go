package pt2

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

// A Signature describes a compiled model, which checks nothing itself: it reads past
// the end of an input that is smaller than it expects.
type Signature struct {
	// An output has no DType or no Shape if the source does not show it.
	Inputs, Outputs []native.Port
	// Slots gives each output's place among the model's Results, some of which may be None.
	Slots   []int
	Results int
	// MayDivideByZero says that a kernel divides integers by what is not a constant.
	MayDivideByZero bool
	// Writes says of each input whether the model changes it.
	Writes []bool

	axes    []axis // of the inputs, where their size varies
	indices []indexRange
}

var (
	counts       = regexp.MustCompile(`: AOTInductorModelBase\((\d{1,5}),\s*(\d{1,5}),`)
	lacksWeights = regexp.MustCompile(`: AOTInductorModelBase\(\d+,\s*\d+,\s*[1-9][^{]*false\)`)
	runBody      = regexp.MustCompile(`(?s)\nvoid AOTInductorModel::run_impl\(.*\n} // AOTInductorModel::run_impl`)

	// These are in the checks of one input, which the model makes only when it is debugged.
	checkedInput = regexp.MustCompile(`(?s)static void check_input_\d+\(.*?\n}\n`)
	checkedType  = regexp.MustCompile(`int32_t (\w+)_expected_dtype = aoti_torch_dtype_(\w+)\(\)`)
	checkedEqual = regexp.MustCompile(`if \((\d+) != \w+_(size|stride)\[(\d+)\]\)`)
	checkedBound = regexp.MustCompile(`if \(\w+_size\[(\d+)\] ([<>]) (\d+)\)`)
)

var errUnreadable = errors.New("its source does not describe its inputs and outputs as that of PyTorch 2.10 to 2.16 does")

func readSignature(source, kernels string) (s Signature, err error) {
	count, checks := counts.FindStringSubmatch(source), checkedInput.FindAllString(source, -1)
	body := runBody.FindString(source)
	if count == nil || body == "" || number(count[1]) != len(checks) {
		return s, errUnreadable
	}
	t := trace(body)
	for i, name := range leafNames(source, "in", len(checks)) {
		if err := s.addInput(name, checks[i], t); err != nil {
			return s, fmt.Errorf("its input %s: %w", name, err)
		}
	}
	t.follow(body)
	s.indices, s.MayDivideByZero = t.findIndices(kernels, body), mayDivideByZero(kernels)
	s.Writes = t.findWrites(body)

	s.Results = number(count[2])
	for slot, name := range leafNames(source, "out", s.Results) {
		v, returned := t.results[slot]
		if !returned {
			continue
		}
		port := native.Port{Name: name}
		if v.dtype != "" {
			if port.DType, err = dtypeNamed(v.dtype); err != nil {
				return s, fmt.Errorf("its output %s: %w", name, err)
			}
		}
		if port.Shape, port.Symbols = shapeOf(v.sizes); len(port.Shape) > op.MaxRank {
			return s, fmt.Errorf("its output %s: %w", name, errRank)
		}
		s.Outputs, s.Slots = append(s.Outputs, port), append(s.Slots, slot)
	}
	return s, nil
}

var errRank = op.Errorf(op.ErrShape, "it has more than %d axes", op.MaxRank)

func (s *Signature) addInput(name, check string, t *tracer) error {
	typed := checkedType.FindStringSubmatch(check)
	if typed == nil {
		return errUnreadable
	}
	dtype, err := dtypeNamed(typed[2])
	if err != nil {
		return err
	}
	equal, bounds := checkedEqual.FindAllStringSubmatch(check, -1), checkedBound.FindAllStringSubmatch(check, -1)
	rank := 0
	for _, m := range equal {
		rank = max(rank, min(number(m[3]), op.MaxRank)+1)
	}
	for _, m := range bounds {
		rank = max(rank, min(number(m[1]), op.MaxRank)+1)
	}
	if rank > op.MaxRank {
		return errRank
	}

	sizes, strides := make([]string, rank), make([]string, rank)
	for i := range sizes {
		sizes[i] = t.sizeOf(typed[1], i)
	}
	for _, m := range equal {
		map[string][]string{"size": sizes, "stride": strides}[m[2]][number(m[3])] = m[1]
	}
	port := native.Port{Name: name, DType: dtype}
	port.Shape, port.Symbols = shapeOf(sizes)
	if !isRowMajor(port.Shape, strides) {
		return errors.New("it was exported in a layout other than row-major; call contiguous() on the example input")
	}
	for i, size := range port.Shape {
		if size < 0 {
			if sizes[i] == "" {
				sizes[i] = s.onlySymbolLike(newAxis(len(s.Inputs), i, "", bounds))
				port.Symbols[i] = sizes[i]
			}
			s.axes = append(s.axes, newAxis(len(s.Inputs), i, sizes[i], bounds))
		}
	}
	s.Inputs, t.inputs = append(s.Inputs, port), append(t.inputs, typed[1])
	t.values[typed[1]] = value{typed[2], sizes}
	return nil
}

// isRowMajor checks the fixed strides, of which there is none before a size that varies.
func isRowMajor(shape []int, strides []string) bool {
	for i, next := len(shape)-1, 1; i >= 0; i-- {
		want := ""
		if next >= 0 {
			want = strconv.Itoa(next)
		}
		if shape[i] != 1 && strides[i] != want {
			return false
		}
		if next < 0 || shape[i] < 0 {
			next = -1
		} else {
			next *= max(shape[i], 1)
		}
	}
	return true
}

// shapeOf names a size that varies by its expression, so equal ones have equal names.
func shapeOf(sizes []string) (shape []int, symbols []string) {
	if sizes == nil {
		return nil, nil
	}
	shape, symbols = make([]int, len(sizes)), make([]string, len(sizes))
	for i, size := range sizes {
		var err error
		if shape[i], err = strconv.Atoi(size); err != nil {
			shape[i], symbols[i] = -1, size
		}
	}
	return shape, symbols
}

func dtypeNamed(name string) (op.DType, error) {
	for dtype := op.Float32; dtype < op.NumDTypes; dtype++ {
		if dtype.String() == name {
			return dtype, nil
		}
	}
	return 0, op.Errorf(op.ErrDType, "ebb has no %s", name)
}

// number reads digits, and gives the largest int for too many.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}
