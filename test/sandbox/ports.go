package sandbox

import (
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"
	"syscall"
)

const (
	loopback = "127.0.0.1"
	// These ports lie below the range for outgoing connections, so none of those takes a port
	// between its choice and its server's start, or while the server restarts.
	firstPort, portCount = 12000, 20000
)

var (
	portBase   = rand.IntN(portCount)
	portsTried atomic.Int64
)

// port is a TCP port on loopback.
type port int

func freePort() port {
	for {
		p := port(firstPort + (portBase+int(portsTried.Add(1)))%portCount)
		if listener, err := net.Listen("tcp", p.address()); err == nil {
			release(listener.(*net.TCPListener))
			return p
		}
	}
}

// release frees a listener's port at once. Close alone leaves it to any process that is being
// started, which shares the socket until its exec.
func release(listener *net.TCPListener) {
	if socket, err := listener.SyscallConn(); err == nil {
		_ = socket.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RDWR) })
	}
	_ = listener.Close()
}

func (p port) String() string { return strconv.Itoa(int(p)) }

func (p port) address() string { return net.JoinHostPort(loopback, p.String()) }
