// Command tool prints the path of each pinned program that it is given, building it if need be.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/multikueue-dev/dispatcher/test/sandbox/tools"
)

func main() {
	for _, name := range os.Args[1:] {
		path, err := tools.Tool(name).Path(context.Background(), os.Stderr)
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		fmt.Println(path)
	}
}
