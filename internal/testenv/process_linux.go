package testenv

import "syscall"

// childAttributes keeps a child from outliving a test that was killed, and from the terminal's Ctrl-C.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
