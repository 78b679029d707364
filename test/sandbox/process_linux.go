package sandbox

import "syscall"

// childAttributes has the kernel kill the child with its parent, even on SIGKILL. The process
// group keeps Ctrl-C from reaching servers before the parent is done with them.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
