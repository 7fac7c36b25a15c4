package testenv

import (
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// Postgres is a server with one superuser, who has a password.
type Postgres struct {
	server
	// Addr is its host and port.
	Addr     string
	bin, dir string
	// owner is nil unless the tests run as root, which the server refuses to be.
	owner *syscall.Credential
}

// PostgresPassword is that of the user in [Postgres.URL].
const PostgresPassword = "pg-password-for-tests"

// FindPostgres returns the directory of the server's programs, or "" if it is not installed.
func FindPostgres() string {
	// Debian keeps them off the PATH.
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if len(found) == 0 {
		return ""
	}
	path, _ := filepath.EvalSymlinks(found[len(found)-1])
	return filepath.Dir(path)
}

// StartPostgres starts a server, and fails if [FindPostgres] finds none.
func StartPostgres(t TB) *Postgres {
	t.Helper()
	p := &Postgres{Addr: FreeAddr(t), bin: FindPostgres()}
	if p.bin == "" {
		t.Fatalf("Postgres is not installed: there is no initdb on the PATH or in /usr/lib/postgresql")
	}
	// Another user cannot enter a test's own temporary directory.
	dir, err := os.MkdirTemp("", "kubewake-postgres-")
	Must(t, err)
	p.dir = dir
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	t.Cleanup(p.Kill)
	password := filepath.Join(dir, "password")
	Must(t, os.WriteFile(password, []byte(PostgresPassword), 0o644))
	if os.Getuid() == 0 {
		nobody, err := user.Lookup("nobody")
		Must(t, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		Must(t, os.Chown(dir, uid, gid))
		p.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	if out, err := p.command("initdb", "-U", "inventory-user", "-A", "password", "--pwfile", password, "-E", "UTF8", "--no-locale", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	p.Start(t)
	return p
}

func (p *Postgres) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, name), append([]string{"-D", filepath.Join(p.dir, "data")}, args...)...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = p.dir, []string{}, &syscall.SysProcAttr{Credential: p.owner}
	return cmd
}

// Start starts the server again after Kill, and waits until it has recovered.
func (p *Postgres) Start(t TB) {
	t.Helper()
	host, port, _ := net.SplitHostPort(p.Addr)
	process := launch(t, p.command("postgres", "-h", host, "-p", port, "-k", "", "-F", "-c", "shared_buffers=16MB"))
	p.mu.Lock()
	p.current = process
	p.mu.Unlock()
	process.Eventually(t, "Postgres takes connections", func() error {
		conn, err := pgx.Connect(t.Context(), p.URL())
		if err != nil {
			return err
		}
		return conn.Close(t.Context())
	})
}

// Kill crashes the server: SIGQUIT ends all its processes with no checkpoint. SIGKILL would end only the first.
func (p *Postgres) Kill() {
	if process := p.Process(); process != nil {
		process.Signal(syscall.SIGQUIT)
		<-process.Done()
	}
}

// URL holds the user and the password.
func (p *Postgres) URL() string {
	return "postgres://inventory-user:" + PostgresPassword + "@" + p.Addr + "/postgres"
}
