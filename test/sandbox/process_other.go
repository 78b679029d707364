//go:build !linux

package sandbox

import "syscall"

// childAttributes leaves the child in its parent's process group: only Linux can tie a child's
// life to its parent's, so here the terminal's signals have to.
func childAttributes() *syscall.SysProcAttr { return nil }
