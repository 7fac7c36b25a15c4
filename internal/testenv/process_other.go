//go:build !linux

package testenv

import "syscall"

// tieToParent leaves a child in our process group, so that Ctrl-C at least reaches it.
func tieToParent(*syscall.SysProcAttr) {}
