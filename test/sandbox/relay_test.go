package sandbox

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// echoRelay returns a relay to a server that is down and one that echoes, and a way to dial it.
func echoRelay(t *testing.T) (relay *Relay, dial func() net.Conn) {
	g := NewWithT(t)
	listener, err := net.Listen("tcp", freePort().address())
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			go func() { _, _ = io.Copy(connection, connection) }()
		}
	}()
	relay, err = newRelay(freePort().address(), listener.Addr().String())
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(relay.close)
	return relay, func() net.Conn {
		connection, err := net.Dial("tcp", relay.Address())
		g.Expect(err).NotTo(HaveOccurred())
		t.Cleanup(func() { _ = connection.Close() })
		return connection
	}
}

// exchange sends text, and returns the first byte that comes back within patience.
func exchange(connection net.Conn, text string, patience time.Duration) (string, error) {
	_ = connection.SetDeadline(time.Now().Add(patience))
	if _, err := io.WriteString(connection, text); err != nil {
		return "", err
	}
	answer := make([]byte, 1)
	_, err := connection.Read(answer)
	return string(answer), err
}

func TestACutEndsConnectionsUntilItHeals(t *testing.T) {
	g := NewWithT(t)
	relay, dial := echoRelay(t)
	before := dial()
	g.Expect(exchange(before, "a", time.Minute)).To(Equal("a"))

	relay.Cut()
	for _, connection := range []net.Conn{before, dial()} {
		_, err := exchange(connection, "b", time.Minute)
		g.Expect(err).To(And(HaveOccurred(), Not(MatchError(os.ErrDeadlineExceeded))))
	}

	relay.Heal()
	for range 2 {
		g.Expect(exchange(dial(), "c", time.Minute)).To(Equal("c"))
	}
}

func TestAStallHoldsBytesUntilItHeals(t *testing.T) {
	g := NewWithT(t)
	relay, dial := echoRelay(t)
	before := dial()
	g.Expect(exchange(before, "a", time.Minute)).To(Equal("a"))

	relay.Stall()
	connections := []net.Conn{before, dial()}
	for _, connection := range connections {
		_, err := exchange(connection, "b", 100*time.Millisecond)
		g.Expect(err).To(MatchError(os.ErrDeadlineExceeded))
	}

	relay.Heal()
	for _, connection := range connections {
		g.Expect(exchange(connection, "c", time.Minute)).To(Equal("b"))
	}
}
