package api

import (
	"os"

	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"bench/measure"
)

// Manager has controller-runtime's defaults, and drops managedFields if STRIP is set.
func Manager(namespace string) ctrl.Manager {
	ctrl.SetLogger(logr.Discard())
	options := ctrl.Options{Scheme: Scheme(), Metrics: metrics.Options{BindAddress: "127.0.0.1:0"}}
	if namespace != "" {
		options.Cache.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	}
	if os.Getenv("STRIP") != "" {
		options.Cache.DefaultTransform = cache.TransformStripManagedFields()
	}
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), options)
	measure.Must(err)
	return manager
}
