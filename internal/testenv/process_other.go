//go:build !linux

package testenv

import "syscall"

// childAttributes leaves a child in our process group, so that Ctrl-C at least reaches it.
func childAttributes() *syscall.SysProcAttr { return nil }
