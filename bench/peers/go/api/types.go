// Package api has the benchmark's custom kinds as Go types, as kubebuilder would scaffold them.
package api

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"bench/measure"
)

func Scheme() *runtime.Scheme {
	scheme, version := runtime.NewScheme(), schema.GroupVersion{Group: "example.com", Version: "v1"}
	measure.Must(clientgoscheme.AddToScheme(scheme))
	scheme.AddKnownTypes(version, &WebApp{}, &WebAppList{}, &Database{}, &DatabaseList{})
	metav1.AddToGroupVersion(scheme, version)
	return scheme
}

type Status struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	ReadyReplicas      *int32             `json:"readyReplicas,omitempty"`
	Endpoint           string             `json:"endpoint,omitempty"`
	LastBackup         string             `json:"lastBackup,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

func (s Status) clone() Status {
	s.Conditions = slices.Clone(s.Conditions)
	if s.ReadyReplicas != nil {
		s.ReadyReplicas = new(*s.ReadyReplicas)
	}
	return s
}

type WebApp struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Image    string `json:"image"`
		Secret   string `json:"secret"`
		Replicas int32  `json:"replicas"`
	} `json:"spec"`
	Status Status `json:"status,omitzero"`
}

func (w *WebApp) DeepCopyObject() runtime.Object {
	out := *w
	w.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	out.Status = w.Status.clone()
	return &out
}

type WebAppList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []WebApp `json:"items"`
}

func (l *WebAppList) DeepCopyObject() runtime.Object {
	out := *l
	out.Items = copyAll(l.Items)
	return &out
}

type User struct {
	Name   string `json:"name"`
	Role   string `json:"role"`
	Secret string `json:"secret"`
}

type Database struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Engine   string `json:"engine"`
		Version  string `json:"version"`
		Replicas int32  `json:"replicas"`
		Storage  struct {
			Size  string `json:"size"`
			Class string `json:"class"`
		} `json:"storage"`
		Backup struct {
			Schedule string `json:"schedule"`
			Bucket   string `json:"bucket"`
			Keep     int32  `json:"keep"`
		} `json:"backup"`
		Parameters map[string]string `json:"parameters"`
		Users      []User            `json:"users"`
	} `json:"spec"`
	Status Status `json:"status,omitzero"`
}

func (d *Database) DeepCopyObject() runtime.Object {
	out := *d
	d.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	out.Spec.Parameters, out.Spec.Users = maps.Clone(d.Spec.Parameters), slices.Clone(d.Spec.Users)
	out.Status = d.Status.clone()
	return &out
}

type DatabaseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Database `json:"items"`
}

func (l *DatabaseList) DeepCopyObject() runtime.Object {
	out := *l
	out.Items = copyAll(l.Items)
	return &out
}

func copyAll[T any, P interface {
	*T
	runtime.Object
}](items []T) []T {
	copies := make([]T, len(items))
	for i := range items {
		copies[i] = *P(&items[i]).DeepCopyObject().(P)
	}
	return copies
}
