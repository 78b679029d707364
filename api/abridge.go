package api

import (
	"fmt"
	"strings"
)

// Abridge lists at most that many names for a message, as in "a, b and 3 more".
func Abridge(names []string, most int) string {
	if more := len(names) - most; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), more)
	}
	return strings.Join(names, ", ")
}
