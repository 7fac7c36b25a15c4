package testenv

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroup is this process's place in one hierarchy. With cgroup v2 there is only one, and it names no controllers.
type cgroup struct{ controllers, path string }

func (c cgroup) mountPoint() string {
	return filepath.Join(cgroupRoot, strings.TrimPrefix(c.controllers, "name="))
}

func ownCgroups(t TB) []cgroup {
	list, err := os.ReadFile("/proc/self/cgroup")
	Must(t, err)
	var all []cgroup
	for line := range strings.Lines(string(list)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		all = append(all, cgroup{controllers: fields[1], path: fields[2]})
	}
	if len(all) == 1 {
		return all
	}
	// Beside v1 hierarchies, the v2 one controls nothing.
	return slices.DeleteFunc(all, func(c cgroup) bool { return c.controllers == "" })
}

// inNewCgroups calls start while this process is in new cgroups, so that a child begins there.
// They are removed when t ends, with all that the child made below them.
func inNewCgroups(t TB, start func()) {
	for _, c := range ownCgroups(t) {
		own := filepath.Join(c.mountPoint(), c.path)
		if _, err := os.Stat(own); err != nil {
			own = c.mountPoint() // a container may have only its own part mounted
		}
		parent := own
		if c.controllers == "" {
			parent = cgroupRoot // in v2, no other cgroup that has processes can pass controllers on
		}
		dir, err := os.MkdirTemp(parent, "kubewake-")
		Must(t, err)
		t.Cleanup(func() { removeCgroup(t, dir) })
		if c.controllers == "cpuset" {
			for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
				value, err := os.ReadFile(filepath.Join(parent, name))
				Must(t, err)
				Must(t, os.WriteFile(filepath.Join(dir, name), value, 0o600))
			}
		}
		joinCgroup(t, dir)
		defer joinCgroup(t, own)
	}
	start()
}

func joinCgroup(t TB, dir string) {
	Must(t, os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(os.Getpid())), 0o600))
}

func removeCgroup(t TB, top string) {
	var dirs []string
	Must(t, filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	}))
	for _, dir := range slices.Backward(dirs) {
		Must(t, os.Remove(dir))
	}
}

// mountCgroups mounts each hierarchy again, from the cgroup namespace's root, so that containers' cgroups lie below it.
func mountCgroups(t TB) {
	mount(t, "tmpfs", cgroupRoot, 0, "")
	for _, c := range ownCgroups(t) {
		if c.controllers == "" {
			mount(t, "cgroup2", cgroupRoot, 0, "")
			leaf := filepath.Join(cgroupRoot, "init")
			Must(t, os.Mkdir(leaf, 0o755))
			joinCgroup(t, leaf)
			return
		}
		Must(t, os.Mkdir(c.mountPoint(), 0o755))
		mount(t, "cgroup", c.mountPoint(), 0, strings.Replace(c.controllers, "name=", "none,name=", 1))
	}
}
