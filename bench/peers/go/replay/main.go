// Serves recorded objects as an API server would, for work at which a real one is the bottleneck.
// It is in Go because Go clients must get protobuf for built-in kinds.
package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"encoding/pem"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"bench/measure"
)

var (
	objectsFile = flag.String("objects", "", "the objects, one JSON document a line")
	updatesFile = flag.String("updates", "", "later states of them, sent to every watch")
	codec       = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
)

const listVersion = "100000000"

type replay struct {
	kind             metav1.TypeMeta
	objects, updates [][]byte
	protobufAdds     [][]byte
}

func main() {
	flag.Parse()
	r := &replay{objects: lines(*objectsFile), updates: lines(*updatesFile)}
	measure.Must(json.Unmarshal(r.objects[0], &r.kind))
	if r.kind.Kind == "Pod" {
		for _, object := range r.objects {
			r.protobufAdds = append(r.protobufAdds, protobufEvent("ADDED", object))
		}
	}
	server := httptest.NewUnstartedServer(r)
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.StartTLS()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	measure.Must(json.NewEncoder(os.Stdout).Encode(map[string]string{"server": server.URL, "ca": string(ca)}))
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func (r *replay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	query := request.URL.Query()
	if document, found := discovery[request.URL.Path]; found {
		fmt.Fprint(w, document)
	} else if watch, _ := strconv.ParseBool(query.Get("watch")); watch {
		r.watch(w, request)
	} else {
		fmt.Fprintf(w, `{"apiVersion":%q,"kind":"%sList","metadata":{"resourceVersion":%q},"items":[%s]}`,
			r.kind.APIVersion, r.kind.Kind, listVersion, bytes.Join(r.objects, []byte(",")))
	}
}

func (r *replay) watch(w http.ResponseWriter, request *http.Request) {
	end := fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"resourceVersion":%q,"annotations":{%q:"true"}}}`,
		r.kind.APIVersion, r.kind.Kind, listVersion, metav1.InitialEventsAnnotationKey)
	out := bufio.NewWriterSize(w, 32<<10)
	send := func(eventType string, objects ...[]byte) {
		for _, object := range objects {
			fmt.Fprintf(out, "{\"type\":%q,\"object\":%s}\n", eventType, object)
		}
	}
	flush := func() {
		_ = out.Flush()
		w.(http.Flusher).Flush()
	}

	if request.URL.Query().Get("sendInitialEvents") == "true" {
		if r.protobufAdds != nil && strings.Contains(request.Header.Get("Accept"), runtime.ContentTypeProtobuf) {
			w.Header().Set("Content-Type", runtime.ContentTypeProtobuf+";stream=watch")
			for _, frame := range r.protobufAdds {
				_, _ = out.Write(frame)
			}
			_, _ = out.Write(protobufEvent("BOOKMARK", end))
		} else {
			send("ADDED", r.objects...)
			send("BOOKMARK", end)
		}
	}
	flush()
	// The peer finishes its sync first, so that none of it is counted as churn.
	time.Sleep(3 * time.Second)
	send("MODIFIED", r.updates...)
	flush()
	<-request.Context().Done()
}

func protobufEvent(eventType string, object []byte) []byte {
	var pod corev1.Pod
	var encoded bytes.Buffer
	measure.Must(json.Unmarshal(object, &pod))
	measure.Must(codec.Encode(&pod, &encoded))
	event, err := (&metav1.WatchEvent{Type: eventType, Object: runtime.RawExtension{Raw: encoded.Bytes()}}).Marshal()
	measure.Must(err)
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(event))), event...)
}

func lines(path string) [][]byte {
	if path == "" {
		return nil
	}
	content, err := os.ReadFile(path)
	measure.Must(err)
	return bytes.Split(bytes.TrimSpace(content), []byte("\n"))
}

const version = `{"groupVersion":"example.com/v1","version":"v1"}`

var discovery = map[string]string{
	"/api":  `{"kind":"APIVersions","versions":["v1"]}`,
	"/apis": `{"kind":"APIGroupList","apiVersion":"v1","groups":[{"name":"example.com","versions":[` + version + `],"preferredVersion":` + version + `}]}`,
	"/api/v1": `{"kind":"APIResourceList","groupVersion":"v1","resources":[` +
		`{"name":"pods","singularName":"pod","kind":"Pod","namespaced":true,"verbs":["list","watch"]}]}`,
	"/apis/example.com/v1": `{"kind":"APIResourceList","groupVersion":"example.com/v1","resources":[` +
		`{"name":"databases","singularName":"database","kind":"Database","namespaced":true,"verbs":["list","watch"]}]}`,
}
