package harness

import (
	"fmt"
	"os"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// Timed labels a spec that calls Took. `make bench` runs those on their own.
var Timed = Label("timed")

// Took reports how long something took. Only `make bench` holds it to the limit, since tests
// also run on busy machines.
func Took(what string, took, limit time.Duration) {
	GinkgoHelper()
	AddReportEntry("time", fmt.Sprintf("%s: %s (limit %s)", what, took.Round(time.Millisecond), limit))
	if os.Getenv("HOLD_TO_TIMES") != "" {
		Expect(took).To(BeNumerically("<=", limit), what)
	}
}
