#!/usr/bin/env bash
# Creates three kind clusters, installs Kueue, the operators and the chart, and runs the e2e
# suite on them. Every version is the one that test/tools pins for the sandbox.
set -euo pipefail
cd "$(dirname "$0")/../.."

tool() { go run ./test/sandbox/cmd/tool "$1"; }
kind=$(tool kind)
helm=$(tool helm)
kubectl=$(tool kubectl)

# Usage: source_of TOOLS_MODULE MODULE
source_of() { go -C "$1" mod download "$2" && go -C "$1" list -m -f '{{.Dir}}' "$2"; }
kueue=$(source_of test/tools sigs.k8s.io/kueue)
jobset=$(source_of test/tools sigs.k8s.io/jobset)
mpi=$(source_of test/tools github.com/kubeflow/mpi-operator)
kuberay=$(source_of test/tools/kuberay github.com/ray-project/kuberay/ray-operator)

management=multikueue-management
workers=(multikueue-worker-1 multikueue-worker-2)
image=multikueue-dispatcher:kind

# Each cluster has a kubeconfig of its own here, so the user's is neither read nor changed.
out=$PWD/bin/kind
mkdir -p "$out"

created=()
finish() {
	local status=$?
	for cluster in ${created[@]+"${created[@]}"}; do
		if ((status != 0)); then
			"$kind" export logs --name "$cluster" "$out/logs/$cluster" || true
		fi
		if [[ -z ${KEEP:-} ]]; then
			"$kind" delete cluster --name "$cluster" --kubeconfig "$out/$cluster.kubeconfig" || true
		fi
	done
}
trap finish EXIT

# Usage: create_cluster NAME MULTIKUEUE_GATE
create_cluster() {
	export KUBECONFIG=$out/$1.kubeconfig
	"$kind" create cluster --name "$1" --wait 5m
	created+=("$1")
	# Kueue serves the kinds whose CRDs it finds, so the operators come first.
	"$kubectl" apply --server-side -f "$mpi/deploy/v2beta1/mpi-operator.yaml"
	"$kubectl" apply --server-side -k "$kuberay/config/default"
	"$helm" install jobset "$jobset/charts/jobset" --namespace jobset-system --create-namespace --wait --timeout 10m \
		--set "image.repository=registry.k8s.io/jobset/jobset,image.tag=${jobset##*@}"
	"$helm" install kueue "$kueue/charts/kueue" --namespace kueue-system --create-namespace --wait --timeout 10m \
		--set controllerManager.manager.image.repository=registry.k8s.io/kueue/kueue,controllerManager.manager.image.tag= \
		--set-json "controllerManager.featureGates=[{\"name\": \"MultiKueue\", \"enabled\": $2}]"
	"$kubectl" wait deployment --all --all-namespaces --for condition=Available --timeout 10m
}

docker build --tag "$image" .
for worker in "${workers[@]}"; do
	create_cluster "$worker" true
done
create_cluster "$management" false

"$kind" load docker-image "$image" --name "$management"
"$helm" install multikueue-dispatcher config/chart --namespace kueue-system --wait --timeout 10m \
	--values test/e2e/values.yaml --values test/kind/values.yaml
"$kubectl" wait apiservice v1alpha1.multikueue.dev --for condition=Available --timeout 5m

kubeconfigs=() servers=()
for worker in "${workers[@]}"; do
	kubeconfigs+=("$out/$worker.kubeconfig")
	# A kubeconfig names a port on this machine. Pods reach the worker on kind's Docker network.
	servers+=("https://$worker-control-plane:6443")
done
commas() { local IFS=,; echo "$*"; }
E2E_KUBECONFIG=$out/$management.kubeconfig E2E_CLI=$PWD/bin/kubectl-multikueue \
	E2E_WORKER_KUBECONFIGS=$(commas "${kubeconfigs[@]}") E2E_WORKER_SERVERS=$(commas "${servers[@]}") \
	go test -count 1 -timeout 45m ./test/e2e -v -ginkgo.v
