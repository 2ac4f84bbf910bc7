package api

import (
	"os"

	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"bench/measure"
)

// Manager has controller-runtime's defaults but for the given options, and drops managedFields if STRIP is set.
func Manager(namespace string, options ctrl.Options) ctrl.Manager {
	ctrl.SetLogger(logr.Discard())
	options.Scheme = Scheme()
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
