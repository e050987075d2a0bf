//go:build unix

package worker

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

// socketPair returns our end of a connection, and the end for a worker.
func socketPair() (ours *net.UnixConn, theirs *os.File, err error) {
	// A worker that inherited another's sockets would keep them open.
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	theirs = os.NewFile(uintptr(fds[1]), "socket")
	if ours, err = connOf(os.NewFile(uintptr(fds[0]), "socket")); err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return ours, theirs, nil
}

func sendSocket(control *net.UnixConn, socket *os.File) error {
	_, _, err := control.WriteMsgUnix([]byte{0}, syscall.UnixRights(int(socket.Fd())), nil)
	return err
}

func receiveSocket(control *net.UnixConn) (*net.UnixConn, error) {
	rights := make([]byte, syscall.CmsgSpace(4))
	_, n, _, _, err := control.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil {
		return nil, err
	}
	messages, _ := syscall.ParseSocketControlMessage(rights[:n])
	for i := range messages {
		if fds, _ := syscall.ParseUnixRights(&messages[i]); len(fds) == 1 {
			return connOf(os.NewFile(uintptr(fds[0]), "lane"))
		}
	}
	return nil, io.EOF
}

// apart keeps a terminal's signals from a worker that has yet to ignore them.
func apart() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
