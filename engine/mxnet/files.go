package mxnet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/ebbml/ebb/internal/op"
)

const symbolSuffix = "-symbol.json"

var parametersName = regexp.MustCompile(`^(.*)-(\d{4,})\.params$`)

// Files lists the files that [Load] reads: the symbol file and the parameters.
// It loads no library, and does not check that they all exist.
func Files(path string) ([]string, error) {
	symbol, parameters, err := locate(path)
	return []string{symbol, parameters}, err
}

// locate returns a model's two files, given one of them.
func locate(path string) (symbol, parameters string, err error) {
	if _, err := os.Stat(path); err != nil {
		return "", "", err
	}
	if match := parametersName.FindStringSubmatch(path); match != nil {
		return match[1] + symbolSuffix, path, nil
	}
	folder, name := filepath.Split(path)
	prefix, ok := strings.CutSuffix(name, symbolSuffix)
	if !ok {
		return "", "", fmt.Errorf("%s is not an MXNet model's NAME%s or NAME-0000.params, which export and save_checkpoint write", path, symbolSuffix)
	}
	entries, err := os.ReadDir(filepath.Clean(folder))
	last := -1
	for _, entry := range entries {
		if match := parametersName.FindStringSubmatch(entry.Name()); match != nil && match[1] == prefix {
			if epoch, _ := strconv.Atoi(match[2]); epoch > last {
				parameters, last = folder+entry.Name(), epoch
			}
		}
	}
	if err == nil && last < 0 {
		err = fmt.Errorf("%s has no parameters, such as %s-0000.params, beside it", path, prefix)
	}
	return path, parameters, err
}

var errDamaged = errors.New("it is cut short, damaged, or not a file of MXNet's arrays")

// checkSizes follows the counts and lengths in a file of arrays, because MXNet allocates
// as much as each says before it reads. It leaves sparse arrays to MXNet.
func checkSizes(path string) error {
	const listMagic, arrayMagic1, arrayMagic2, arrayMagic3 = 0x112, 0xf993fac8, 0xf993fac9, 0xf993faca
	const dense, context = 0, 8
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	end, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	var at uint64
	skip := func(bytes uint64) { at += min(bytes, uint64(end)+1) }
	ok := func() bool { return at <= uint64(end) }
	next := func(bytes uint64) uint64 {
		var word [8]byte
		_, _ = f.ReadAt(word[:bytes], int64(at)) // what is past the end shows in ok
		skip(bytes)
		return binary.LittleEndian.Uint64(word[:])
	}
	if next(8) != listMagic {
		return errDamaged
	}
	skip(8)
	for arrays := next(8); arrays > 0 && ok(); arrays-- {
		magic := next(4)
		if (magic == arrayMagic2 || magic == arrayMagic3) && next(4) != dense {
			return nil
		}
		rank, width, length := magic, uint64(4), 1.0 // the oldest arrays start with their rank
		if magic >= arrayMagic1 && magic <= arrayMagic3 {
			rank, width = next(4), 8
		}
		if rank > op.MaxRank {
			return errDamaged
		}
		for range rank {
			length *= float64(next(width))
		}
		skip(context)
		dtype, err := dtypeOf(int32(next(4)))
		if err != nil {
			return fmt.Errorf("%w, or %w", errDamaged, err)
		}
		skip(uint64(min(length, float64(end))) * uint64(dtype.Size()))
	}
	for names := next(8); names > 0 && ok(); names-- {
		skip(next(8))
	}
	if !ok() {
		return errDamaged
	}
	return nil
}
