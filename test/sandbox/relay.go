package sandbox

import (
	"io"
	"net"
	"sync"
)

// Relay forwards TCP connections on loopback, and can fail in the ways a network does.
type Relay struct {
	port     port
	listener net.Listener

	mu          sync.Mutex
	changed     *sync.Cond
	state       relayState
	targets     []string
	turn        int
	connections map[net.Conn]struct{}
}

type relayState int

const (
	relayOpen relayState = iota
	relayCut
	relayStalled
)

func newRelay(targets ...string) (*Relay, error) {
	port := freePort()
	listener, err := net.Listen("tcp", port.address())
	if err != nil {
		return nil, err
	}
	r := &Relay{port: port, listener: listener, targets: targets, connections: map[net.Conn]struct{}{}}
	r.changed = sync.NewCond(&r.mu)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(client)
		}
	}()
	return r, nil
}

// Address is the host and port that clients dial.
func (r *Relay) Address() string { return r.port.address() }

// Cut closes every connection, and each new one, until Heal.
func (r *Relay) Cut() {
	r.enter(relayCut)
	r.DropConnections()
}

// Stall keeps connections open and accepts new ones, but passes no byte until Heal.
func (r *Relay) Stall() { r.enter(relayStalled) }

// Heal ends a cut or a stall. What a stall held back is delivered late.
func (r *Relay) Heal() { r.enter(relayOpen) }

// Open reports whether the relay is neither cut nor stalled.
func (r *Relay) Open() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state == relayOpen
}

// DropConnections closes the present connections, as a proxy does with idle ones.
func (r *Relay) DropConnections() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for connection := range r.connections {
		_ = connection.Close()
	}
}

func (r *Relay) close() {
	_ = r.listener.Close()
	r.Cut()
}

func (r *Relay) enter(state relayState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state = state
	r.changed.Broadcast()
}

func (r *Relay) retarget(targets []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.targets = targets
}

// passable waits out a stall, and reports whether bytes may pass.
func (r *Relay) passable() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.state == relayStalled {
		r.changed.Wait()
	}
	return r.state == relayOpen
}

func (r *Relay) serve(client net.Conn) {
	r.mu.Lock()
	r.connections[client] = struct{}{}
	r.turn++
	turn, targets := r.turn, r.targets
	r.mu.Unlock()
	defer func() {
		_ = client.Close()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.connections, client)
	}()
	if !r.passable() {
		return
	}
	// As a Service does, take the targets in turn and leave out those that are down.
	for i := range targets {
		if server, err := net.Dial("tcp", targets[(turn+i)%len(targets)]); err == nil {
			go r.pump(server, client)
			r.pump(client, server)
			return
		}
	}
}

func (r *Relay) pump(to io.WriteCloser, from io.Reader) {
	defer func() { _ = to.Close() }()
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buffer)
		if !r.passable() {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}
