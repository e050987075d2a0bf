//go:build !unix

package worker

import (
	"fmt"
	"net"
	"os"
	"syscall"

	"github.com/ebbml/ebb/engine"
)

var errNoEngines = fmt.Errorf("%w: native engines need Linux or macOS", engine.ErrVersion)

func socketPair() (*net.UnixConn, *os.File, error) { return nil, nil, errNoEngines }

func sendSocket(*net.UnixConn, *os.File) error { return errNoEngines }

func receiveSocket(*net.UnixConn) (*net.UnixConn, error) { return nil, errNoEngines }

func apart() *syscall.SysProcAttr { return nil }
