package doctest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const mainPackage = "package main\n"

// programAndOutput matches a whole program, and the block of text right after it if there is one.
var programAndOutput = regexp.MustCompile("(?ms)^```go\n(" + mainPackage + ".*?)^```$(?:\n\n```text\n(.*?)^```$)?")

func TestTheProgramsPrintWhatThePagesSay(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds and runs each program")
	}
	count := 0
	forEachPage(t, func(t *testing.T, _, text string) {
		for i, match := range programAndOutput.FindAllStringSubmatch(text, -1) {
			count++
			t.Run(fmt.Sprint("program ", i+1), func(t *testing.T) { checkProgram(t, match[1], match[2]) })
		}
	})
	if count == 0 {
		t.Error("the manual has no programs")
	}
}

func checkProgram(t *testing.T, source, want string) {
	folder := t.TempDir()
	file := filepath.Join(folder, "main.go")
	if err := os.WriteFile(file, []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	// A program that downloads a model is only compiled, unless models are known to be in reach.
	verb := "run"
	if strings.Contains(source, "hub.Open") && os.Getenv("EBB_REQUIRE_MODELS") == "" {
		verb, want = "vet", ""
	}
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), "go", verb, file)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	// Errors name the caller's file by its full path, which the pages shorten.
	if got := strings.ReplaceAll(string(output), filepath.ToSlash(file), "main.go"); got != want {
		t.Errorf("it prints\n%s\nand the page says\n%s", got, want)
	}
}
