// Package checkpointfile defines the format of a training checkpoint: the names and the
// metadata that it has as a safetensors file.
package checkpointfile

import (
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/ebbml/ebb"
)

// version is what this release writes, and the latest that it reads.
const version = 1

// The keys of the metadata. Those that end in a slash are followed by a generator's name.
const (
	StepsKey        = "ebb.steps"
	DataKey         = "ebb.data"
	ModelRandomKey  = "ebb.random.model/"
	OthersRandomKey = "ebb.random.other/"
	versionKey      = "ebb.checkpoint"
	formatKey       = "format"
)

// OptimizerPrefix starts the names of the tensors that are not the model's.
const OptimizerPrefix = "optimizer/"

// NewMetadata returns the entries that every checkpoint has.
func NewMetadata() map[string]string {
	return map[string]string{formatKey: "pt", versionKey: strconv.Itoa(version)}
}

// IsReserved reports whether a key of the metadata belongs to the format, and not to the user.
func IsReserved(key string) bool { return key == formatKey || strings.HasPrefix(key, "ebb.") }

// Check reports whether a file with this metadata is a checkpoint, and refuses one
// that this release cannot read.
func Check(metadata map[string]string) (isCheckpoint bool, err error) {
	text, ok := metadata[versionKey]
	if !ok {
		return false, nil
	}
	found, err := strconv.Atoi(text)
	if err != nil || found < 1 {
		return true, fmt.Errorf("the checkpoint's format version, %.50q, is not a positive number", text)
	}
	if found > version {
		return true, fmt.Errorf("the checkpoint has format version %d, and this release of ebb reads up to version %d", found, version)
	}
	return true, nil
}

// DropOptimizer leaves only the model's tensors.
func DropOptimizer(tensors map[string]ebb.Tensor) {
	maps.DeleteFunc(tensors, func(name string, _ ebb.Tensor) bool { return strings.HasPrefix(name, OptimizerPrefix) })
}
