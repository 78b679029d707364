package sandbox

import (
	"context"
	"net"
	"os/exec"
	"sync"
	"testing"
)

func TestAFreePortIsFreeWhileProcessesStart(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var starters sync.WaitGroup
	defer starters.Wait()
	defer stop()
	for range 4 {
		starters.Go(func() {
			for ctx.Err() == nil {
				_ = exec.CommandContext(ctx, "true").Run()
			}
		})
	}
	for range 5000 {
		listener, err := net.Listen("tcp", freePort().address())
		if err != nil {
			t.Fatal(err)
		}
		_ = listener.Close()
	}
}
