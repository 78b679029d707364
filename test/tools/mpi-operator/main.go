// Command mpi-operator runs the real MPIJob controller without its released main function, which
// insists on port 8080 of every interface and so can run only once on a machine.
package main

import (
	"context"
	"flag"
	"log"

	"github.com/kubeflow/mpi-operator/cmd/mpi-operator/app/options"
	mpiclient "github.com/kubeflow/mpi-operator/pkg/client/clientset/versioned"
	mpiinformers "github.com/kubeflow/mpi-operator/pkg/client/informers/externalversions"
	"github.com/kubeflow/mpi-operator/pkg/controller"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	kubeconfig := flag.String("kubeconfig", "", "the cluster's kubeconfig")
	flag.Parse()
	log.Fatal(run(context.Background(), *kubeconfig))
}

func run(ctx context.Context, kubeconfig string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	kubeClient, mpiClient := kubernetes.NewForConfigOrDie(config), mpiclient.NewForConfigOrDie(config)
	kube, mpi := informers.NewSharedInformerFactory(kubeClient, 0), mpiinformers.NewSharedInformerFactory(mpiClient, 0)
	core := kube.Core().V1()
	jobs, err := controller.NewMPIJobController(ctx, kubeClient, mpiClient, nil, nil,
		core.ConfigMaps(), core.Secrets(), core.Services(), kube.Batch().V1().Jobs(), core.Pods(),
		kube.Scheduling().V1().PriorityClasses(), mpi.Kubeflow().V2beta1().MPIJobs(),
		&options.ServerOption{ControllerRateLimit: 1000, ControllerBurst: 1000})
	if err != nil {
		return err
	}
	kube.Start(ctx.Done())
	mpi.Start(ctx.Done())
	return jobs.Run(2, ctx.Done())
}
