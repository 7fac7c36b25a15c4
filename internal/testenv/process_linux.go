package testenv

import "syscall"

// tieToParent keeps a child from outliving a test that was killed, and from the terminal's Ctrl-C.
func tieToParent(child *syscall.SysProcAttr) {
	child.Pdeathsig, child.Setpgid = syscall.SIGKILL, true
}
