// The WebApp operator of examples/webapp on controller-runtime. It takes the flags that the manifests give `keelson run`.
package main

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"bench/api"
	"bench/measure"
)

const finalizer, secretIndex = "example.com/dns", "spec.secret"

type reconciler struct {
	client.Client
	dns sync.Map
}

var (
	name           = flag.String("name", "webapp", "names the Lease")
	leaderElection = flag.Bool("leader-election", false, "hold a Lease")
	host           = flag.String("host", "127.0.0.1", "where metrics and health listen")
	metricsPort    = flag.String("metrics-port", "0", "serve /metrics")
	healthPort     = flag.String("health-port", "0", "serve /healthz and /readyz")
)

// readiness passes once the caches are synced, with or without the Lease, as keelson's does.
// The manager starts it at that moment.
type readiness struct{ isSynced atomic.Bool }

func (r *readiness) NeedLeaderElection() bool { return false }

func (r *readiness) Start(context.Context) error {
	r.isSynced.Store(true)
	return nil
}

func (r *readiness) check(*http.Request) error {
	if !r.isSynced.Load() {
		return errors.New("the caches are not synced")
	}
	return nil
}

func main() {
	flag.Parse()
	ctx := ctrl.SetupSignalHandler()
	manager := api.Manager("", ctrl.Options{
		Metrics:                       metrics.Options{BindAddress: net.JoinHostPort(*host, *metricsPort)},
		HealthProbeBindAddress:        net.JoinHostPort(*host, *healthPort),
		LeaderElection:                *leaderElection,
		LeaderElectionID:              *name,
		LeaderElectionNamespace:       "default",
		LeaderElectionReleaseOnCancel: true,
	})
	// The controller would ask for these only once it leads, which is too late for readiness to wait for them.
	for _, kind := range []client.Object{&appsv1.Deployment{}, &corev1.Service{}, &corev1.Secret{}} {
		_, err := manager.GetCache().GetInformer(ctx, kind)
		measure.Must(err)
	}
	ready := &readiness{}
	measure.Must(manager.Add(ready))
	measure.Must(manager.AddReadyzCheck("synced", ready.check))
	measure.Must(manager.AddHealthzCheck("ping", healthz.Ping))

	r := &reconciler{Client: manager.GetClient()}
	measure.Must(manager.GetFieldIndexer().IndexField(ctx, &api.WebApp{}, secretIndex, func(o client.Object) []string {
		return []string{o.(*api.WebApp).Spec.Secret}
	}))
	measure.Must(ctrl.NewControllerManagedBy(manager).
		For(&api.WebApp{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&appsv1.Deployment{}).
		Owns(&corev1.Service{}).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.usersOf)).
		WithOptions(controller.Options{MaxConcurrentReconciles: 8}).
		Complete(reconcile.AsReconciler(r.Client, r)))
	measure.Must(manager.Start(ctx))
}

func (r *reconciler) usersOf(ctx context.Context, secret client.Object) (requests []ctrl.Request) {
	var apps api.WebAppList
	measure.Must(r.List(ctx, &apps, client.InNamespace(secret.GetNamespace()), client.MatchingFields{secretIndex: secret.GetName()}))
	for i := range apps.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&apps.Items[i])})
	}
	return requests
}

func (r *reconciler) Reconcile(ctx context.Context, app *api.WebApp) (ctrl.Result, error) {
	host := app.Name + "." + app.Namespace + ".example.com"
	if !app.DeletionTimestamp.IsZero() {
		r.dns.Delete(host)
		if controllerutil.RemoveFinalizer(app, finalizer) {
			return ctrl.Result{}, r.Update(ctx, app)
		}
		return ctrl.Result{}, nil
	}
	if controllerutil.AddFinalizer(app, finalizer) {
		if err := r.Update(ctx, app); err != nil {
			return ctrl.Result{}, err
		}
	}

	before := app.DeepCopyObject().(*api.WebApp)
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, Reason: "SecretMissing", ObservedGeneration: app.Generation}
	var secret corev1.Secret
	if err := r.Get(ctx, client.ObjectKey{Namespace: app.Namespace, Name: app.Spec.Secret}, &secret); err == nil {
		deployment, err := r.ensureChildren(ctx, app, &secret)
		if err != nil {
			return ctrl.Result{}, err
		}
		r.dns.Store(host, true)
		status, wanted := deployment.Status, app.Spec.Replicas
		app.Status.ReadyReplicas, ready.Reason = &status.ReadyReplicas, "Rollout"
		if status.ObservedGeneration == deployment.Generation && status.Replicas == wanted &&
			status.UpdatedReplicas == wanted && status.ReadyReplicas == wanted {
			ready.Status = metav1.ConditionTrue
		}
	} else if !apierrors.IsNotFound(err) {
		return ctrl.Result{}, err
	}
	app.Status.ObservedGeneration = app.Generation
	meta.SetStatusCondition(&app.Status.Conditions, ready)
	if equality.Semantic.DeepEqual(before.Status, app.Status) {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, r.Status().Patch(ctx, app, client.MergeFrom(before))
}

// Only the wanted fields are set, so that the server's defaults cause no idle writes.
func (r *reconciler) ensureChildren(ctx context.Context, app *api.WebApp, secret *corev1.Secret) (*appsv1.Deployment, error) {
	name, labels := metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Name}, map[string]string{"app": app.Name}
	data, err := json.Marshal(secret.Data)
	if err != nil {
		return nil, err
	}
	hash := hmac.New(sha256.New, []byte(secret.UID))
	hash.Write(data)
	deployment, service := &appsv1.Deployment{ObjectMeta: name}, &corev1.Service{ObjectMeta: name}
	if _, err := controllerutil.CreateOrUpdate(ctx, r.Client, deployment, func() error {
		template := &deployment.Spec.Template
		deployment.Spec.Replicas, deployment.Spec.Selector = &app.Spec.Replicas, &metav1.LabelSelector{MatchLabels: labels}
		template.Labels = labels
		metav1.SetMetaDataAnnotation(&template.ObjectMeta, "example.com/secret-hash", fmt.Sprintf("%x", hash.Sum(nil)))
		if len(template.Spec.Containers) == 0 {
			template.Spec.Containers = []corev1.Container{{Name: "app"}}
		}
		source := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: secret.Name}}
		template.Spec.Containers[0].Image = app.Spec.Image
		template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: source}}
		return ctrl.SetControllerReference(app, deployment, r.Scheme())
	}); err != nil {
		return nil, err
	}
	_, err = controllerutil.CreateOrUpdate(ctx, r.Client, service, func() error {
		service.Spec.Selector = labels
		service.Spec.Ports = []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8080), Protocol: corev1.ProtocolTCP}}
		return ctrl.SetControllerReference(app, service, r.Scheme())
	})
	return deployment, err
}
