package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// startTimeout is generous, since a busy machine starts many servers at once.
	startTimeout = 3 * time.Minute
	stopTimeout  = 40 * time.Second
	pollInterval = 50 * time.Millisecond
)

// Process is a program of the fleet. It can be stopped and started again, and keeps one log.
type Process struct {
	// LogPath holds the standard output and error of every run.
	LogPath string

	fleet *Fleet

	mu      sync.Mutex
	command command
	current *run
}

type command struct {
	binary    string
	args, env []string
	// readyURL answers 200 once the program serves. Without one it is ready at once.
	readyURL string
}

type run struct {
	process *os.Process
	exited  chan struct{}
	// signalled tells an exit that was asked for from a crash.
	signalled bool
}

// Start runs the program, unless it is running, and waits until it is ready.
func (p *Process) Start(ctx context.Context) error {
	if err := p.spawn(); err != nil {
		return err
	}
	p.mu.Lock()
	url := p.command.readyURL
	p.mu.Unlock()
	return poll(ctx, "the process that logs to "+p.LogPath, func(ctx context.Context) (bool, error) {
		if !p.Running() {
			return false, fmt.Errorf("it exited:\n%s", p.Tail(15))
		}
		return url == "" || p.fleet.answers(ctx, url), nil
	})
}

// replace ends the program and starts another in its place.
func (p *Process) replace(ctx context.Context, c command) error {
	p.Kill()
	p.set(c)
	return p.Start(ctx)
}

func (p *Process) set(c command) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.command = c
}

func (p *Process) spawn() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current.alive() {
		return nil
	}
	log, err := os.OpenFile(p.LogPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	cmd := exec.Command(p.command.binary, p.command.args...)
	// The user's environment stays out: it may name a real cluster or a proxy.
	cmd.Env = append([]string{"HOME=" + p.fleet.Dir, "PATH=" + os.Getenv("PATH")}, p.command.env...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = p.fleet.Dir, log, log, childAttributes()

	started, exited := make(chan error), make(chan struct{})
	go func() {
		// The kernel kills the child when the thread that started it ends, so hold that thread.
		runtime.LockOSThread()
		defer close(exited)
		started <- cmd.Start()
		_ = cmd.Wait()
	}()
	if err := errors.Join(<-started, log.Close()); err != nil {
		return err
	}
	p.current = &run{process: cmd.Process, exited: exited}
	return nil
}

// Stop sends SIGTERM and waits for the exit. A program that ignores it is killed, with an error.
func (p *Process) Stop() error {
	select {
	case <-p.signal(syscall.SIGTERM):
		return nil
	case <-time.After(stopTimeout):
		p.Kill()
		return fmt.Errorf("the process that logs to %s still ran %s after SIGTERM", p.LogPath, stopTimeout)
	}
}

// Kill sends SIGKILL and waits for the exit.
func (p *Process) Kill() { <-p.signal(syscall.SIGKILL) }

func (p *Process) signal(s syscall.Signal) (exited <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == nil {
		never := make(chan struct{})
		close(never)
		return never
	}
	p.current.signalled = true
	_ = p.current.process.Signal(s) // It fails only if the process has exited.
	return p.current.exited
}

// Running reports whether the program has been started and has not exited.
func (p *Process) Running() bool { return p.PID() != 0 }

// PID is the running program's process ID, or 0.
func (p *Process) PID() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.current.alive() {
		return 0
	}
	return p.current.process.Pid
}

// Crashed reports whether the program's last run ended without Stop or Kill.
func (p *Process) Crashed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current != nil && !p.current.alive() && !p.current.signalled
}

// Tail returns the last lines of the log.
func (p *Process) Tail(lines int) string {
	log, err := os.ReadFile(p.LogPath)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimSpace(string(log)), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

func (r *run) alive() bool {
	if r == nil {
		return false
	}
	select {
	case <-r.exited:
		return false
	default:
		return true
	}
}

func (f *Fleet) answers(ctx context.Context, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return false
	}
	response, err := f.prober.Do(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusOK
}
