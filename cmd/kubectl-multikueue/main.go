// Command kubectl-multikueue is the kubectl plugin for a fleet that multikueue-dispatcher serves.
package main

import (
	"context"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // the auth providers that kubectl has
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/multikueue-dev/dispatcher/cli"
)

func main() {
	log.SetLogger(logr.Discard())
	os.Exit(cli.Run(context.Background(), os.Args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
