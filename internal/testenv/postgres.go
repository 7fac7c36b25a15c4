package testenv

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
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

// NeedPostgres is [StartPostgres] for a test that is skipped without it, except in CI.
func NeedPostgres(t Skipper) *Postgres {
	t.Helper()
	if FindPostgres() == "" && os.Getenv("CI") != "true" {
		t.Skipf("Postgres is not installed")
	}
	return StartPostgres(t)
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
	process.Eventually(t, "Postgres takes connections", func() error { return tryPostgres(t, p.URL()) })
}

func tryPostgres(t TB, url string) error {
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		return err
	}
	return conn.Close(t.Context())
}

// StartPgBouncer puts PgBouncer in transaction mode in front of the server, and returns its URL. It discards a server
// connection's state after every transaction, so nothing that rests on a session can work by luck.
func (p *Postgres) StartPgBouncer(t Skipper) string {
	t.Helper()
	path, err := exec.LookPath("/usr/sbin/pgbouncer") // Debian keeps it off a user's PATH.
	if err != nil {
		path = Client(t, "pgbouncer")
	}
	addr := FreeAddr(t)
	host, port, _ := net.SplitHostPort(addr)
	users, ini := filepath.Join(p.dir, "users"), filepath.Join(p.dir, "pgbouncer.ini")
	Must(t, os.WriteFile(users, fmt.Appendf(nil, "%q %q\n", "inventory-user", PostgresPassword), 0o644))
	Must(t, os.WriteFile(ini, fmt.Appendf(nil, `[databases]
* = host=%s port=%s
[pgbouncer]
listen_addr = %[1]s
listen_port = %[3]s
unix_socket_dir =
auth_type = plain
auth_file = %[4]s
pool_mode = transaction
server_round_robin = 1
server_reset_query = DISCARD ALL
server_reset_query_always = 1
`, host, portOf(p.Addr), port, users), 0o644))
	cmd := exec.Command(path, ini)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = p.dir, []string{}, &syscall.SysProcAttr{Credential: p.owner}
	url := strings.Replace(p.URL(), p.Addr, addr, 1)
	StartProcess(t, cmd).Eventually(t, "PgBouncer takes connections", func() error { return tryPostgres(t, url) })
	return url
}

// Query returns the one column of a query, on a connection of its own, since the server may have restarted.
func (p *Postgres) Query(t TB, sql string) ([]string, error) {
	conn, err := pgx.Connect(t.Context(), p.URL())
	if err != nil {
		return nil, err
	}
	defer conn.Close(context.Background())
	rows, _ := conn.Query(t.Context(), sql, pgx.QueryExecModeSimpleProtocol) // CollectRows returns the error.
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// Exec runs statements that must succeed.
func (p *Postgres) Exec(t TB, sql string) {
	t.Helper()
	_, err := p.Query(t, sql)
	Must(t, err)
}

// WaitRows waits until a query gives these values.
func (p *Postgres) WaitRows(t TB, sql string, want ...string) {
	t.Helper()
	Eventually(t, sql, func() error {
		got, err := p.Query(t, sql)
		if err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("got %.200q, want %.200q", got, want)
		}
		return err
	})
}

// Dump returns SQL that makes the database again.
func (p *Postgres) Dump(t TB) string {
	t.Helper()
	out, err := exec.Command(filepath.Join(p.bin, "pg_dump"), "--column-inserts", "--no-owner", p.URL()).Output()
	Must(t, err)
	// Lines that start with a backslash are for psql alone.
	return regexp.MustCompile(`(?m)^(\\.*|--.*|)\n`).ReplaceAllString(string(out), "")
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
