package main

import (
	"encoding/binary"
	"encoding/hex"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestWordsAreWhatLLVMAssemblesFromTheirComments(t *testing.T) {
	if _, err := exec.LookPath("llvm-mc"); err != nil {
		t.Skip(err)
	}
	var words [][]string
	var source strings.Builder
	for _, pkg := range []string{"vec", "linalg", "quant"} {
		text, err := os.ReadFile(filepath.Join(kernelsRoot, pkg, "kernels_arm64.s"))
		if err != nil {
			t.Fatal(err)
		}
		for _, word := range regexp.MustCompile(`WORD \$0x(\w+) // (.*)`).FindAllStringSubmatch(string(text), -1) {
			words = append(words, word)
			source.WriteString(word[2] + "\n")
		}
	}
	// It accepts only SDOT and what every arm64 processor has.
	assembler := exec.Command("llvm-mc", "-triple=aarch64", "-mattr=+dotprod", "-show-encoding")
	assembler.Stdin = strings.NewReader(source.String())
	listing, err := assembler.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %.500s", err, listing)
	}
	encodings := regexp.MustCompile(`encoding: \[0x(..),0x(..),0x(..),0x(..)\]`).FindAllStringSubmatch(string(listing), -1)
	if len(words) == 0 || len(encodings) != len(words) {
		t.Fatalf("%d encodings for %d words", len(encodings), len(words))
	}
	for i, word := range words {
		got, _ := strconv.ParseUint(word[1], 16, 32)
		bytes, _ := hex.DecodeString(strings.Join(encodings[i][1:], ""))
		if want := binary.LittleEndian.Uint32(bytes); uint32(got) != want {
			t.Fatalf("%s is %#08x, want %#08x", word[2], got, want)
		}
	}
}
