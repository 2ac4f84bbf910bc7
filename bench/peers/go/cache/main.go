// Syncs one kind with controller-runtime, and then counts updates if asked to.
// Arguments: pods|databases, a namespace or "", the number of updates.
package main

import (
	"context"
	"os"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bench/api"
	"bench/measure"
)

func main() {
	kind := map[string]client.Object{"pods": &corev1.Pod{}, "databases": &api.Database{}}[os.Args[1]]
	wanted, err := strconv.Atoi(os.Args[3])
	measure.Must(err)
	ctx, baseline := context.Background(), measure.Begin()
	manager := api.Manager(os.Args[2])
	informer, err := manager.GetCache().GetInformer(ctx, kind)
	measure.Must(err)

	objects, updates, done := 0, 0, make(chan struct{})
	var cpuAtFirstUpdate float64
	handler, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { objects++ },
		UpdateFunc: func(any, any) {
			if updates++; updates == 1 {
				cpuAtFirstUpdate = baseline.CPUMs()
			} else if updates == wanted {
				close(done)
			}
		},
	})
	measure.Must(err)
	go func() { measure.Must(manager.Start(ctx)) }()
	toolscache.WaitForCacheSync(ctx.Done(), handler.HasSynced)

	if wanted == 0 {
		baseline.Synced(objects)
		return
	}
	<-done
	measure.Print(map[string]float64{"eventsPerCpuSecond": float64(wanted) * 1000 / (baseline.CPUMs() - cpuAtFirstUpdate)})
}
