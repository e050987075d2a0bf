package main

import (
	"errors"
	"strings"

	"github.com/ebbml/ebb/engine/exported"
)

// checkSignature refuses a signature for anything but a SavedModel, which alone has them.
func checkSignature(path, signature string) error {
	if signature != "" && exported.For(path) != exported.Named("tensorflow") {
		return usagef("--signature applies only to a SavedModel, and %s is not the folder of one", path)
	}
	return nil
}

// suggestFlag has an error about a model's signatures name the flag that chooses one.
func suggestFlag(err error, flag string) error {
	if err != nil {
		if choices, ok := strings.CutSuffix(err.Error(), "tensorflow.WithSignature"); ok {
			return errors.New(choices + flag)
		}
	}
	return err
}
