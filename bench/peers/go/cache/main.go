// Syncs one kind with controller-runtime, and then counts updates if asked to.
// Arguments: pods|databases, a namespace or "", sync|events, and for events the numbers of the first and last update.
package main

import (
	"context"
	"os"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"bench/api"
	"bench/measure"
)

func main() {
	kind := map[string]client.Object{"pods": &corev1.Pod{}, "databases": &api.Database{}}[os.Args[1]]
	first, last := 0, 0
	if os.Args[3] == "events" {
		first, last = number(os.Args[4]), number(os.Args[5])
	}
	manager := api.Manager(os.Args[2], ctrl.Options{Metrics: metrics.Options{BindAddress: "127.0.0.1:0"}})
	ctx, baseline := context.Background(), measure.Begin()
	informer, err := manager.GetCache().GetInformer(ctx, kind)
	measure.Must(err)

	objects, updates, done := 0, 0, make(chan float64)
	var cpuAtFirstUpdate float64
	handler, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { objects++ },
		UpdateFunc: func(any, any) {
			if updates++; updates == first {
				cpuAtFirstUpdate = baseline.CPUMs()
			} else if updates == last {
				done <- baseline.CPUMs() - cpuAtFirstUpdate
			}
		},
	})
	measure.Must(err)
	go func() { measure.Must(manager.Start(ctx)) }()
	toolscache.WaitForCacheSync(ctx.Done(), handler.HasSynced)

	if last == 0 {
		baseline.Synced(objects)
		return
	}
	measure.Print(map[string]float64{"objects": float64(objects)})
	measure.Print(map[string]float64{"eventsPerCpuSecond": float64(last-first) * 1000 / <-done})
}

func number(text string) int {
	value, err := strconv.Atoi(text)
	measure.Must(err)
	return value
}
